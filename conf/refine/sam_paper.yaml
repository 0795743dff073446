# The paper's parameters for 18 classes at 1920x1080, normalized to apply to other class counts and image sizes.
weights: facebook/sam-vit-base
window: 5  # w
entropy: 0.346  # tau = 1.0, as a fraction of the maximum entropy, ln 18
anchors: 1000
seed: 0
score: 0.7  # alpha
area: 0.009645  # beta = 20,000 pixels, as a fraction of the image
balance: 0.0  # each mask is assigned its most frequent class
