"""Constants fitted on BSDS500 train by benchmarks/fit_merging.py."""

BORDER_WEIGHTS = (
    1.863,  # constant
    0.548,  # sharp step
    -0.299,  # soft step
    1.803,  # salience
    -0.574,  # straightness
    0.494,  # texture step
    0.344,  # appearance step, near
    0.084,  # appearance step, middle
    0.330,  # appearance step, far
    0.480,  # material step
)

MERGE_WEIGHTS = (
    3.875,  # constant
    0.401,  # size
    0.100,  # border strength
    0.273,  # sharp step
    0.753,  # separation
    -0.211,  # share of the larger's outline
    0.233,  # larger's share of the frame
    0.487,  # appearance distance
    -0.198,  # appearance overlap
    0.263,  # texture distance
    0.340,  # material distance
    -0.277,  # lightness gap
    -0.070,  # hue gap
    0.077,  # smaller's spread of hue
)
