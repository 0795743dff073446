# The tables of Liu, Shen, Pun and Cun (CVPR 2023). The sweeps, the report and the dashboard are derived from this file.
# A row is [label, overrides of `train`, trainable parameters in millions, one value per column]. The overrides are
# null for a method that is not implemented here. A value is null where the paper reports none.

table2:
  title: "Table 2: defocus blur detection"
  sweep: main
  columns: {defocus: {dut: [f_beta, mae], cuhk: [f_beta, mae]}}
  rows:
    - [DeFusionNet, null, null, [.823, .118, .818, .117]]
    - [BTBNet, null, null, [.827, .138, .889, .082]]
    - [CENet, null, null, [.817, .135, .906, .059]]
    - [DAD, null, null, [.794, .153, .884, .079]]
    - [EFENet, null, null, [.854, .094, .914, .053]]
    - [EVP, "", null, [.890, .068, .928, .045]]

table3:
  title: "Table 3: shadow detection"
  sweep: main
  columns: {shadow: {istd: [ber]}, shadow_sbu: {sbu: [ber]}}
  rows:
    - [BDRAR, null, null, [2.69, 3.89]]
    - [DSC, null, null, [3.42, 5.59]]
    - [DSD, null, null, [2.17, 3.45]]
    - [MTMT, null, null, [1.72, 3.15]]
    - [FDRNet, null, null, [1.55, 3.04]]
    - [EVP, "", null, [1.35, 4.31]]

table4:
  title: "Table 4: forgery detection"
  sweep: main
  columns: {forgery: {imd2020: [f1, auc], casia1: [f1, auc]}}
  rows:
    - [ManTra, null, null, [null, .748, null, .817]]
    - [SPAN, null, null, [null, .750, .382, .838]]
    - [PSCCNet, null, null, [null, .806, .554, .875]]
    - [TransForensics, null, null, [null, .848, .627, .837]]
    - [ObjectFormer, null, null, [null, .821, .579, .882]]
    - [EVP, "", null, [.443, .807, .636, .862]]

table5:
  title: "Table 5: camouflaged object detection"
  sweep: main
  columns:
    camouflage: {chameleon: &camouflage [s_measure, e_measure, weighted_f, mae], camo: *camouflage, cod10k: *camouflage}
  rows:
    - [SINet, null, null, [.869, .891, .740, .044, .751, .771, .606, .100, .771, .806, .551, .051]]
    - [RankNet, null, null, [.846, .913, .767, .045, .712, .791, .583, .104, .767, .861, .611, .045]]
    - [JCOD, null, null, [.870, .924, null, .039, .792, .839, null, .082, .800, .872, null, .041]]
    - [PFNet, null, null, [.882, .942, .810, .033, .782, .852, .695, .085, .800, .868, .660, .040]]
    - [FBNet, null, null, [.888, .939, .828, .032, .783, .839, .702, .081, .809, .889, .684, .035]]
    - [EVP, "", null, [.871, .917, .795, .036, .846, .895, .777, .059, .843, .907, .742, .029]]

table6:
  title: "Table 6: efficient tuning methods"
  sweep: table6
  columns: &four_tasks
    defocus: {cuhk: [f_beta, mae]}
    shadow: {istd: [ber]}
    forgery: {casia1: [f1, auc]}
    camouflage: {camo: *camouflage}
  rows:
    - [Full tuning, tuner=full, 64.00, [.935, .039, 2.42, .465, .754, .837, .887, .778, .060]]
    - &decoder [Decoder only, tuner=decoder, 3.15, [.891, .080, 4.36, .396, .722, .783, .827, .671, .088]]
    - [VPT-Deep, tuner=vpt, 3.27, [.913, .058, 1.73, .588, .847, .833, .884, .751, .068]]
    - [AdaptFormer, tuner=adaptformer, 3.21, [.912, .057, 1.85, .602, .855, .830, .877, .750, .068]]
    - &r16 [EVP r=16, r=16, 3.22, [.924, .051, 1.67, .602, .857, .838, .888, .761, .065]]
    - &r4 [EVP r=4, "", 3.70, &evp [.928, .045, 1.35, .636, .862, .846, .895, .777, .059]]

table7:
  title: "Table 7: the parts of the adaptor"
  sweep: table7
  columns: *four_tasks
  rows:
    - *decoder
    - [No embedding tune, tuner.embedding=false, 3.61, [.924, .049, 1.68, .540, .833, .840, .887, .759, .065]]
    - [No high frequencies, tuner.cue=none, 3.58, [.926, .046, 1.61, .619, .846, .844, .893, .773, .063]]
    - [Shared tune, tuner.share_tune=true, 3.49, [.928, .048, 1.77, .619, .860, .837, .889, .763, .064]]
    - [Unshared up, tuner.share_up=false, 4.54, [.927, .045, 1.33, .647, .875, .844, .893, .774, .060]]
    - [EVP, "", 3.70, *evp]

table8:
  title: "Table 8: the tuned stages"
  sweep: table8
  columns: *four_tasks
  rows:
    - [Stage 1, "tuner.tuned_stages=[1]", 3.16, [.895, .072, 3.64, .408, .725, .793, .834, .681, .088]]
    - [Stages 1-2, "tuner.tuned_stages=[1,2]", 3.18, [.917, .058, 2.45, .457, .765, .806, .853, .706, .081]]
    - [Stages 1-3, "tuner.tuned_stages=[1,2,3]", 3.43, [.927, .047, 1.46, .627, .858, .841, .888, .768, .062]]
    - [Stages 1-4, "", 3.70, *evp]

table9:
  title: "Table 9: the reduction factor"
  sweep: table9
  columns: *four_tasks
  rows:
    - [EVP r=64, r=64, 3.17, [.910, .055, 2.09, .547, .830, .829, .875, .743, .070]]
    - [EVP r=32, r=32, 3.18, [.919, .054, 1.84, .574, .844, .832, .877, .749, .067]]
    - *r16
    - [EVP r=8, r=8, 3.34, [.923, .049, 1.46, .619, .856, .841, .890, .767, .062]]
    - *r4
    - [EVP r=2, r=2, 4.95, [.929, .042, 1.31, .642, .859, .842, .896, .776, .059]]
    - [EVP r=1, r=1, 9.56, [.931, .040, 1.48, .621, .847, .843, .894, .778, .059]]

table10:
  title: "Table 10: tuning methods on SETR"
  sweep: table10
  overrides: backbone=vit_b decoder=setr backbone.taps=[0]
  note: >-
    As in the authors' released code, the decoder reads the ViT's first block, so the other eleven go unused.
    The paper's parameter counts include them under full tuning, and 9.45 M in auxiliary heads that never run.
  columns: *four_tasks
  rows:
    - [Full tuning, tuner=full, 98.98, [.862, .077, 4.39, .290, .650, .593, .677, .382, .157]]
    - [Decoder only, tuner=decoder, 13.00, [.836, .097, 4.77, .318, .662, .615, .659, .385, .162]]
    - [VPT, tuner=vpt, 13.09, [.843, .092, 4.56, .315, .666, .615, .660, .387, .161]]
    - [AdaptFormer, tuner=adaptformer, 13.08, [.845, .092, 4.60, .319, .662, .614, .662, .387, .161]]
    - [EVP, r=32, 13.06, [.850, .087, 4.36, .324, .675, .622, .674, .402, .156]]

tableB11:
  title: "Table B11: other cue images"
  sweep: tableB11
  columns: &appendix
    <<: *four_tasks
    camouflage: {camo: [s_measure, e_measure]}
  rows:
    - [Gaussian blur, tuner.cue=gaussian, null, [.928, .046, 1.52, .631, .860, .842, .893]]
    - [Noise filter, tuner.cue=noise, null, [.923, .046, 1.47, .637, .866, .843, .894]]
    - [All zeros, tuner.cue=zeros, null, &zeros [.922, .047, 1.45, .630, .862, .844, .895]]
    - [The image, tuner.cue=image, null, &image [.922, .047, 1.59, .630, .860, .840, .891]]
    - [High-pass, "", null, &highpass [.928, .045, 1.35, .636, .862, .846, .895]]

tableB12:
  title: "Table B12: high and low frequencies, and the mask ratio"
  sweep: tableB12
  columns: *appendix
  rows:
    - [Low-pass 0%, tuner.cue=zeros, null, *zeros]
    - [Low-pass 10%, tuner.cue=lowpass tuner.tau=0.1, null, [.927, .046, 1.58, .631, .862, .845, .895]]
    - [Low-pass 25%, tuner.cue=lowpass, null, [.924, .047, 1.49, .630, .860, .842, .891]]
    - [Low-pass 50%, tuner.cue=lowpass tuner.tau=0.5, null, [.923, .048, 1.48, .630, .860, .841, .893]]
    - [Low-pass 75%, tuner.cue=lowpass tuner.tau=0.75, null, [.924, .048, 1.56, .627, .859, .840, .894]]
    - [Low-pass 90%, tuner.cue=lowpass tuner.tau=0.9, null, [.925, .046, 1.47, .626, .859, .841, .894]]
    - [Low-pass 100%, tuner.cue=image, null, *image]
    - [High-pass 10%, tuner.tau=0.1, null, [.926, .046, 1.60, .631, .854, .843, .894]]
    - [High-pass 25%, "", null, *highpass]
    - [High-pass 50%, tuner.tau=0.5, null, [.925, .047, 1.51, .631, .862, .843, .894]]
    - [High-pass 75%, tuner.tau=0.75, null, [.923, .048, 1.52, .629, .858, .842, .892]]
    - [High-pass 90%, tuner.tau=0.9, null, [.924, .047, 1.49, .630, .861, .842, .893]]
