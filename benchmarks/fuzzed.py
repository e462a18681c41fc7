"""Other optimizers with their default settings, as functions that `fuzz.py` can call in a second process."""


def onnxsim(model):
    import onnxsim

    return onnxsim.simplify(model)[0]


def onnxslim(model):
    import onnxslim

    return onnxslim.slim(model)


def onnxscript(model):
    from onnxscript import optimizer

    return optimizer.optimize(model)


PEERS = {each.__name__: each for each in (onnxsim, onnxslim, onnxscript)}
