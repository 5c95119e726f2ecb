from simbench.tools.benchmarks import real


def test_the_ilm_and_bm_are_found_in_real_scans(real_data):
    figures = list(real.outer_surfaces(real_data))
    assert len(figures) == 8
    assert [figure for figure in figures if not figure.met] == []


def test_a_real_needle_is_found_and_its_mirror_image_is_not(real_data):
    found, strays = real.needles(real_data)
    assert found.value >= 80
    assert strays.value == 0
