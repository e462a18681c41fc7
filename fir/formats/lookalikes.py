"""Files that people take for models. They are recognized only after loading has failed, to say why it did."""

import re

from fir.formats.storage import SourceFile

_EXPORT = "export the model with torch.onnx.export"
_SIGNS = (
    (rb"\s*\Z", "it is empty"),
    (rb"version https://git-lfs", "it is a Git LFS pointer, not the model; fetch that with `git lfs pull`"),
    (rb"(?i)\s*<(!doctype html|html|head|body)", "it is an HTML page; download the file itself, not its page"),
    (rb"\s*<(\?xml|net )", "it is an XML document, not a model that fir reads"),
    (rb"PK\x03\x04.*\.pkl|\x80[\x02-\x05].{0,9}\x8a\x0a", f"it is a PyTorch checkpoint; {_EXPORT}"),
    (rb"\x80[\x02-\x05]", "it is a Python pickle, such as a PyTorch checkpoint; export the model to ONNX"),
    (rb"PK\x03\x04", "it is a zip archive, such as a PyTorch or Keras checkpoint; unpack it, or export to ONNX"),
    (rb"\x1f\x8b|.{257}ustar", "it is a gzip or tar archive; unpack it first"),
    (rb'.{4}\0{4}\{\s*"', f"it is a safetensors file, which has weights but no graph; {_EXPORT}"),
    (rb"\x89HDF", "it is an HDF5 file, such as a Keras checkpoint; export the model to ONNX"),
    (rb"GGUF", "it is a GGUF model, not ONNX"),
    (rb".{4}TFL3", "it is a TensorFlow Lite model, not ONNX"),
    (rb".{4}ORTM", "it is in ONNX Runtime's own format; use the .onnx file that it was made from"),
    (rb'\s*\{\s*"', "it is JSON, not a model that fir reads"),
    (rb"\0{64}", "it starts with zeros, as an unfinished download may"),
    (rb"\xff\xfe|\xfe\xff", "it is UTF-16 text; save it as UTF-8"),
    (rb"\s*ir_version: \d", "it is ONNX in protobuf's text form; convert it with onnx.load and onnx.save"),
)
_TEXT_MODELS = {
    ".onnxtxt": (rb"\s*<\s*ir_version", "it is in ONNX's text form, so its name must end in .onnxtxt"),
    ".pbtxt": (rb"\s*node\s*\{", "it is a GraphDef in text form, so its name must end in .pbtxt"),
}


def what_else(file: SourceFile) -> str | None:
    """What a file is instead of a model, if its first bytes tell."""
    head = file.read(0, min(file.size, 512)).removeprefix(b"\xef\xbb\xbf")
    signs = (*_SIGNS, *(sign for suffix, sign in _TEXT_MODELS.items() if suffix != file.path.suffix.lower()))
    return next((verdict for pattern, verdict in signs if re.match(pattern, head, re.DOTALL)), None)
