"""Constants fitted on BSDS500 train by benchmarks/fit_merging.py."""

BORDER_WEIGHTS = (
    1.623,  # constant
    0.556,  # sharp step
    -0.287,  # soft step
    1.705,  # salience
    -0.534,  # straightness
    0.466,  # texture step
    0.382,  # appearance step, near
    0.089,  # appearance step, middle
    0.310,  # appearance step, far
    0.422,  # material step
)

MERGE_WEIGHTS = (
    4.015,  # constant
    0.386,  # size
    0.088,  # border strength
    0.266,  # sharp step
    0.868,  # separation
    -0.154,  # share of the larger's outline
    0.277,  # larger's share of the frame
    0.499,  # appearance distance
    -0.183,  # appearance overlap
    0.273,  # texture distance
    0.338,  # material distance
    -0.276,  # lightness gap
    -0.062,  # hue gap
    0.081,  # smaller's spread of hue
)
