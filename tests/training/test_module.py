"""The LightningModule and the DataModule under a plain Lightning trainer."""

import numpy as np
import pytest
import torch
from lightning import Trainer

import lowlevel_seg
from lowlevel_seg.data.datamodule import SegmentationData
from lowlevel_seg.data.loaders import LoaderOptions
from lowlevel_seg.data.sources.synthetic import generate_sample_set
from lowlevel_seg.data.splits import Splits
from lowlevel_seg.metrics.functional.suite import MetricSuite
from lowlevel_seg.storage.model_file import load_model
from lowlevel_seg.task_types import BinaryTaskType
from lowlevel_seg.training.module import SegmentationModule


@pytest.fixture
def module(model):
    return SegmentationModule(*load_model(model), MetricSuite(["mae"]))


@pytest.fixture
def data(module):
    sample_set = generate_sample_set(module.metadata.task, "test", 3, 0, 64)
    return SegmentationData(Splits(val=[sample_set], test=[sample_set]), BinaryTaskType(), 64, LoaderOptions())


@pytest.fixture
def trainer():
    return Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)


@pytest.fixture
def expected_probabilities(model, data):
    images = [sample.read_image() for sample in data.splits.test[0].samples]
    return np.stack(lowlevel_seg.load(model, device="cpu").predict(images))


def test_module_forward_returns_logits(module, data, expected_probabilities):
    image = torch.tensor(data.datasets["test"][0][0].image).permute(2, 0, 1)
    np.testing.assert_allclose(module(image[None])[0, 0].sigmoid().detach(), expected_probabilities[0], atol=1e-5)


def test_module_predict_step_returns_probabilities(module, data, trainer, expected_probabilities):
    (actual,) = trainer.predict(module, datamodule=data)
    np.testing.assert_allclose(actual, expected_probabilities, atol=1e-6)


def test_module_logs_validation_and_test_scores(module, data, trainer, expected_probabilities):
    masks = np.stack([sample.read_mask().pixels for sample in data.splits.test[0].samples])
    expected_mae = np.abs(expected_probabilities - masks).mean()
    for run_stage, key in ((trainer.validate, "val/paper/mae"), (trainer.test, "test/synthetic/paper/mae")):
        run_stage(module, datamodule=data, verbose=False)
        assert trainer.callback_metrics[key].item() == pytest.approx(expected_mae, abs=1e-6)
