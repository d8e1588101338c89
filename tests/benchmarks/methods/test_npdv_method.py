from benchmarks.methods.npdv_method import NPDVMethod, model_sources


def test_npdv_is_cached_under_every_part_of_the_model(blobs):
    parts = {"npdv", "kernels", "guides", "priors", "likelihoods", "visualization", "runtime"}
    assert parts <= {path.name for path in model_sources() if list(path.rglob("*.py"))}
    assert NPDVMethod(source="a").recipe(blobs.X) != NPDVMethod(source="b").recipe(blobs.X)
