"""Exports small random-weight models of many architectures, to see what the rules leave in graphs they never met.

Usage: python -m benchmarks.export_models OUT_DIR [NAME...]
Needs: torch, transformers, onnxscript and onnxruntime. Nothing is downloaded.

Each model is written to OUT_DIR/NAME/model.onnx, with inputs of different sizes in feed*.npz. A name ends in the
opset for the TorchScript exporter, or in `dynamo`. Every axis that differs between the feeds is dynamic.
"""

import os
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
import torch
import transformers
from onnxruntime import quantization
from torch import nn
from torch.nn import functional

SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 64}
SEQ2SEQ = {
    "d_model": 32, "encoder_layers": 2, "decoder_layers": 2, "encoder_attention_heads": 4, "decoder_attention_heads": 4,
    "encoder_ffn_dim": 64, "decoder_ffn_dim": 64,
}  # fmt: skip


class Pretrained(nn.Module):
    """A `transformers` architecture that takes its inputs by position and returns one output."""

    def __init__(self, kind, inputs, head="Model", **config):
        super().__init__()
        self.model = getattr(transformers, kind + head)(getattr(transformers, kind + "Config")(**config))
        self.names = inputs

    def forward(self, *inputs):
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def block(before, after, stride=1):
    return nn.Sequential(nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after), nn.SiLU())


class Yolo(nn.Module):
    """Space to depth, a channel shuffle, a feature pyramid, and boxes decoded in place on a grid."""

    def __init__(self):
        super().__init__()
        self.stem, self.branch, self.down = block(12, 16), block(8, 8), block(16, 16, 2)
        self.heads = nn.ModuleList([nn.Conv2d(32, 21, 1), nn.Conv2d(16, 21, 1)])

    def forward(self, image):
        x = self.stem(torch.cat([image[..., i::2, j::2] for i in (0, 1) for j in (0, 1)], 1))
        left, right = x.chunk(2, 1)
        n, c, h, w = x.shape
        x = torch.cat([left, self.branch(right)], 1).view(n, 2, c // 2, h, w).transpose(1, 2).reshape(n, c, h, w)
        coarse = self.down(x)
        levels = torch.cat([x, functional.interpolate(coarse, scale_factor=2.0)], 1), coarse
        return torch.cat([self.decode(head(level)) for head, level in zip(self.heads, levels, strict=True)], 1)

    def decode(self, x):
        n, _, h, w = x.shape
        y = x.view(n, 3, 7, h, w).permute(0, 1, 3, 4, 2).sigmoid()
        grid = torch.stack(torch.meshgrid(torch.arange(h), torch.arange(w), indexing="ij")[::-1], 2).float()
        y[..., 0:2] = (y[..., 0:2] * 2 - 0.5 + grid) * 8
        y[..., 2:4] = (y[..., 2:4] * 2) ** 2
        return y.reshape(n, -1, 7)


class InvertedResidual(nn.Module):
    """MobileNetV3's block, with squeeze and excitation."""

    def __init__(self):
        super().__init__()
        self.widen = nn.Sequential(nn.Conv2d(8, 24, 1), nn.BatchNorm2d(24), nn.Hardswish())
        self.mix = nn.Sequential(nn.Conv2d(24, 24, 3, padding=1, groups=24), nn.BatchNorm2d(24), nn.ReLU6())
        self.excite = nn.Sequential(nn.Linear(24, 6), nn.ReLU(), nn.Linear(6, 24), nn.Hardsigmoid())
        self.narrow = nn.Sequential(nn.Conv2d(24, 8, 1), nn.BatchNorm2d(8))

    def forward(self, x):
        y = self.mix(self.widen(x))
        n, c, _, _ = y.shape
        gate = self.excite(functional.adaptive_avg_pool2d(y, 1).view(n, c)).view(n, c, 1, 1)
        return x + self.narrow(y * gate.expand_as(y))


def mobilenet_v3():
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(), nn.Linear(8, 10)
    return nn.Sequential(block(3, 8, 2), InvertedResidual(), InvertedResidual(), InvertedResidual(), *head)


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList([block(3, 8), block(8, 8), block(8, 8)])
        self.up = nn.ModuleList([nn.ConvTranspose2d(8, 8, 2, 2) for _ in range(2)])
        self.merge = nn.ModuleList([nn.Sequential(block(16, 8), nn.GroupNorm(2, 8)) for _ in range(2)])

    def forward(self, image):
        skips = [self.down[0](image)]
        for layer in self.down[1:]:
            skips.append(layer(functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x, skip = up(x), skips.pop()
            dy, dx = skip.shape[2] - x.shape[2], skip.shape[3] - x.shape[3]
            x = merge(torch.cat([skip, functional.pad(x, [dx // 2, dx - dx // 2, dy // 2, dy - dy // 2])], 1))
        return x.softmax(1)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.lstm = nn.Embedding(99, 16), nn.LSTM(16, 8, 2, batch_first=True, bidirectional=True)
        self.gru, self.out = nn.GRU(16, 8, batch_first=True), nn.Linear(24, 5)

    def forward(self, ids):
        x, (h, _) = self.lstm(self.embed(ids))
        return self.out(torch.cat([self.gru(x)[0][:, -1], h[-2], h[-1]], 1))


class Stepper(nn.Module):
    """A cell in a loop that gathers its outputs in a list."""

    def __init__(self):
        super().__init__()
        self.gates = nn.Linear(16, 24)

    def forward(self, x):
        h, steps = torch.zeros(x.size(0), 8), []
        for t in range(x.size(1)):
            keep, new, out = self.gates(torch.cat([x[:, t], h], 1)).chunk(3, 1)
            h = keep.sigmoid() * h + new.tanh()
            steps.append(h * out.sigmoid())
        return torch.stack(steps, 1)


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2)

    def forward(self, x):
        return self.layers(x)


def images(*sizes):
    return [{"image": torch.randn(n, 3, h, w)} for n, h, w in sizes]


def texts(*names):
    def tensor(name, n, length):
        return torch.ones(n, length).long() if "mask" in name else torch.randint(3, 99, (n, length + len(name) % 2 * 2))

    return [{name: tensor(name, n, length) for name in names} for n, length in ((2, 5), (3, 9), (1, 1))]


def text_model(kind, *names, **config):
    def feeds():
        return [{**feed, "attention_mask": torch.ones_like(feed["input_ids"])} for feed in texts(*names)]

    return lambda: Pretrained(kind, names, vocab_size=99, **config), feeds


def vision_model(kind, size, **config):
    def make():
        return Pretrained(kind, ["pixel_values"], "ForImageClassification", image_size=size, **config)

    return make, lambda: images((2, size, size), (3, size, size))


def any_images():
    return images((2, 64, 96), (3, 96, 64), (1, 64, 64))


def frames():
    return [{"x": torch.randn(n, t, 8)} for n, t in ((2, 5), (3, 7), (1, 1))]


def detr():
    backbone = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
    options = {"use_timm_backbone": False, "use_pretrained_backbone": False, "backbone": None, "num_queries": 6}
    return Pretrained("Detr", ["pixel_values"], "ForObjectDetection", backbone_config=backbone, **options, **SEQ2SEQ)


def segformer():
    sizes = {"hidden_sizes": [8, 16, 20, 32], "depths": [1] * 4, "decoder_hidden_size": 16}
    return Pretrained("Segformer", ["pixel_values"], "ForSemanticSegmentation", **sizes)


def wav2vec2():
    convs = {"conv_dim": [16] * 3, "conv_stride": [5, 2, 2], "conv_kernel": [10, 3, 2], "num_conv_pos_embeddings": 16}
    return Pretrained("Wav2Vec2", ["input_values"], "ForCTC", **convs, **SMALL)


TEXT, PAIR = ("input_ids", "attention_mask"), ("input_ids", "attention_mask", "decoder_input_ids")
T5 = {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 2, "num_heads": 4, "use_cache": False}
MODELS = {  # the model, its feeds, and how to export it
    "yolo": (Yolo, any_images, 11, 17, "dynamo"),
    "unet": (UNet, lambda: images((2, 20, 22), (3, 27, 16)), 13, "dynamo"),
    "rnn": (Recurrent, lambda: texts("ids"), 9, 14),
    "stepper": (lambda: torch.jit.script(Stepper()), frames, 13),
    "encoder": (Encoder, lambda: [{"x": torch.randn(n, 5, 8)} for n in (2, 3, 1)], 14, "dynamo"),
    "t5": (*text_model("T5", *PAIR, **T5), 14, "dynamo"),
    "bart": (*text_model("Bart", *PAIR, **SEQ2SEQ, use_cache=False), 14, "dynamo"),
    "distilbert": (*text_model("DistilBert", *TEXT, dim=32, n_layers=2, attn_implementation="eager", n_heads=4), 11),
    "deberta": (*text_model("DebertaV2", *TEXT, **SMALL, relative_attention=True, pos_att_type=["p2c", "c2p"]), 13),
    "neox": (*text_model("GPTNeoX", *TEXT, **SMALL, use_cache=False), 17),
    "detr": (detr, any_images, 14),
    "segformer": (segformer, any_images, 11, "dynamo"),
    "wav2vec2": (wav2vec2, lambda: [{"audio": torch.randn(2, 400)}, {"audio": torch.randn(3, 555)}], 14),
    "swin": (*vision_model("Swin", 56, embed_dim=12, depths=[2, 2], num_heads=[2, 4]), 13, "dynamo"),
    "convnext": (*vision_model("ConvNext", 64, depths=[1, 1, 2, 1], hidden_sizes=[8, 16, 16, 32]), 13),
    "mobilenetv2": (*vision_model("MobileNetV2", 64, depth_multiplier=0.25, initializer_range=0.3), 11),
    "mobilenetv3": (mobilenet_v3, any_images, 9, 13, "qdq"),
}


def export(model, feeds, how, path):
    first, second = feeds[:2]
    varying = {name: [i for i, n in enumerate(first[name].shape) if n != second[name].shape[i]] for name in first}
    inputs, names = tuple(first.values()), list(first)
    if how == "dynamo":
        shapes = tuple(dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in varying.values())
        shapes = (shapes,) if isinstance(model, Pretrained) else shapes
        options = {"dynamo": True, "dynamic_shapes": shapes, "optimize": False, "external_data": False}
    else:
        axes = {name: {i: f"size{i}_{first[name].shape[i]}" for i in varying[name]} for name in first}
        options = {"dynamo": False, "dynamic_axes": axes, "opset_version": 13 if how == "qdq" else how}
    torch.onnx.export(model, inputs, path, input_names=names, verbose=False, **options)


def quantize(path, feeds):
    class Reader(quantization.CalibrationDataReader):
        remaining = iter(feeds)

        def get_next(self):
            return next(self.remaining, None)

    quantization.quantize_static(path, path, Reader(), quant_format=quantization.QuantFormat.QDQ)


def write(folder, make_model, make_feeds, how):
    torch.manual_seed(0)
    model, feeds = make_model().eval(), make_feeds()
    for layer in model.modules():
        for name in ("bias", "running_mean", "weight") if "Norm" in type(layer).__name__ else ("bias",):
            if isinstance(tensor := getattr(layer, name, None), torch.Tensor):
                tensor.data += 0.1 * torch.randn_like(tensor)  # no trained model has exact zeros and ones
    arrays = [{name: tensor.numpy() for name, tensor in feed.items()} for feed in feeds]
    with tempfile.TemporaryDirectory() as scratch:
        export(model, feeds, how, path := Path(scratch, "model.onnx"))
        if how == "qdq":
            quantize(path, arrays)
        session = onnxruntime.InferenceSession(path)
        for index, feed in enumerate(arrays):
            session.run(None, feed)
            np.savez(Path(scratch, f"feed{index}.npz"), **feed)
        shutil.copytree(scratch, folder)


def main(out, *names):
    warnings.simplefilter("ignore")
    jobs = [(f"{name}-{how}", make, feeds, how) for name, (make, feeds, *ways) in MODELS.items() for how in ways]
    for name, *job in sorted(jobs, key=lambda job: job[-1] == "dynamo"):
        if (not names or name in names) and not Path(out, name).exists():
            try:
                write(Path(out, name), *job)
                print(name, "written", flush=True)
            except Exception as error:  # one exporter's failure should not cost the other models
                print(name, "failed:", str(error)[:300], flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
