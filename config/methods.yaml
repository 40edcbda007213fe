# The default method beside the published one, from 2 to 500 sectors. It draws the README's figure.
name: methods
sectors: [2, 10, 100, 500]
method: [lifted, linear]
