"""`fir passes`."""

from argparse import ArgumentParser, Namespace

from fir.cli import selection


def configure(parser: ArgumentParser) -> None:
    selection.configure(parser)


def run(args: Namespace) -> int:
    for each in selection.pipeline(args):
        print(each.phase, each.name, each.summary)
    return 0
