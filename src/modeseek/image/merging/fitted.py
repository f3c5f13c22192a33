"""Constants fitted on BSDS500 train by benchmarks/fit_merging.py."""

BORDER_WEIGHTS = (
    1.873,  # constant
    0.556,  # sharp step
    -0.307,  # soft step
    1.777,  # salience
    -0.545,  # straightness
    0.495,  # texture step
    0.351,  # appearance step, near
    0.061,  # appearance step, middle
    0.333,  # appearance step, far
    0.495,  # material step
)

MERGE_WEIGHTS = (
    4.286,  # constant
    0.453,  # size
    0.146,  # border strength
    0.326,  # sharp step
    0.591,  # separation
    -0.271,  # share of the larger's outline
    0.178,  # larger's share of the frame
    0.564,  # appearance distance
    -0.104,  # appearance overlap
    0.470,  # texture distance
    0.316,  # material distance
    -0.340,  # lightness gap
    -0.093,  # hue gap
    0.094,  # smaller's spread of hue
)
