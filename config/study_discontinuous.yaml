# A function that jumps, sampled adaptively, with one polynomial chaos on each side of the jump.
name: discontinuous
study:
  function: discontinuous
  gradients: forward
  chaos: {multi_element: true, adaptive: true}
