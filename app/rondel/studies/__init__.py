"""Studies: many runs of the ordinary loop over several seeds, summed up in a table and a plot.

The command line imports this module for its help, so it stays light.
"""

STUDIES = {
    "covariate-shift": "Cloning against DAgger at equal labels.",
    "beta-sweep": "State diversity and the final score, by β.",
    "policies": "Each kind of policy, with and without DAgger.",
    "horizon": "How the cost of one mistake grows with the episode's length.",
    "compounding": "Errors that grow exponentially on a stable plant, and their cures.",
}
"""Each has a module of the same name, whose `STUDY` is a `design.Study`."""
