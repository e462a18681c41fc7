from fir.cli import run

run()
