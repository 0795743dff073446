warm_up: 0.0  # the fraction of the epochs that is supervised only
teacher_decay: 0.99
cutmix: 0.5  # the probability
unreliable: 0.2  # the initial fraction of pixels excluded for high entropy; it decays to 0
contrast_weight: 1.0  # as in U2PL's code; its paper has 0.1
width: 256  # of the representation
anchors: 256
negatives: 50
queue: 30000
temperature: 0.5
