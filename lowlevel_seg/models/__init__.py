"""Backbones, tuners and decoders in plain PyTorch. Model files name these classes, so the names are fixed."""

from lowlevel_seg.models.backbones.base import Backbone
from lowlevel_seg.models.backbones.hiera import HieraBackbone
from lowlevel_seg.models.backbones.pyramid import PyramidBackbone
from lowlevel_seg.models.backbones.resnet import ResNetBackbone
from lowlevel_seg.models.backbones.rotary import RotaryViTBackbone
from lowlevel_seg.models.backbones.sam import SamBackbone
from lowlevel_seg.models.backbones.swin import SwinBackbone
from lowlevel_seg.models.backbones.timm_features import TimmBackbone
from lowlevel_seg.models.backbones.vit import ViTBackbone
from lowlevel_seg.models.base import Decoder, Edit, Stage, Tuner
from lowlevel_seg.models.decoders.deeplab import DeepLabDecoder
from lowlevel_seg.models.decoders.light import LightDecoder
from lowlevel_seg.models.decoders.segformer import SegFormerDecoder
from lowlevel_seg.models.decoders.setr import SetrDecoder
from lowlevel_seg.models.segmenter import Segmenter
from lowlevel_seg.models.tuners.adaptformer import AdaptFormer
from lowlevel_seg.models.tuners.baselines import DecoderOnly, FullTuning
from lowlevel_seg.models.tuners.evp import EVP
from lowlevel_seg.models.tuners.evpv2 import EVPv2
from lowlevel_seg.models.tuners.lora import LoRA
from lowlevel_seg.models.tuners.per_block import PerBlockTuner
from lowlevel_seg.models.tuners.vpt import VPT

__all__ = [
    "EVP",
    "VPT",
    "AdaptFormer",
    "Backbone",
    "Decoder",
    "DecoderOnly",
    "DeepLabDecoder",
    "EVPv2",
    "Edit",
    "FullTuning",
    "HieraBackbone",
    "LightDecoder",
    "LoRA",
    "PerBlockTuner",
    "PyramidBackbone",
    "ResNetBackbone",
    "RotaryViTBackbone",
    "SamBackbone",
    "SegFormerDecoder",
    "Segmenter",
    "SetrDecoder",
    "Stage",
    "SwinBackbone",
    "TimmBackbone",
    "Tuner",
    "ViTBackbone",
]
