import pytest

from lowlevel_seg.errors import InputError
from tests.support import configs


@pytest.mark.parametrize(
    ("overrides", "expected_pattern"),
    [
        (["r=17"], "r=17.*16"),
        (["tuner.cue=edges"], "tuner.cue=edges.*highpass"),
        (["tuner.tau=25"], "tuner.tau=25"),
        (["tuner.cue=noise", "tuner.tau=0.5"], "tuner.tau=0.5.*tuner.cue=noise"),
        (["tuner.cue=none", "tuner.embedding=false"], "tuner=decoder"),
        (["tuner.tuned_stages=[5]"], r"tuner.tuned_stages=\[5\].*1 to 4"),
        (["+tuner.rank=3"], "tuner.rank"),
        (["tuner=decoder", "+tuner.rank=3"], "tuner.rank"),
        (["tuner=lora", "tuner.rank=0"], "tuner.rank=0"),
        (["+backbone.taps=[0]"], "backbone.taps"),
        (["tuner._target_=os.system"], "os.system is in a module outside"),
    ],
)
def test_build_segmenter_rejects_invalid_config(overrides, expected_pattern):
    with pytest.raises(InputError, match=expected_pattern):
        configs.build_model("backbone=tiny_mit", *overrides)
