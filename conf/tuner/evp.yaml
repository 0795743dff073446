# @package _global_
r: 4  # Table 9
tuner:
  _target_: lowlevel_seg.models.EVP
  r: ${r}
  cue: highpass  # Tables 7, B11 and B12: lowpass, highpass_cross, gaussian, noise, zeros, image or none
  tau: 0.25  # Table B12: the fraction of the spectrum that the square filter covers
  embedding: true  # Table 7
  share_tune: false  # Table 7
  share_up: true  # Table 7
  tuned_stages: null  # Table 8, such as [1,2]; null: all
