from simbench.tools.benchmarks import real


def test_the_shipped_network_reads_real_scans(real_data):
    figures = [
        figure
        for figure in real.measure(real_data)
        if figure.what.split(": ")[1].startswith(("ILM", "BM", "needle", "columns"))
    ]
    assert len(figures) == 10
    assert [figure for figure in figures if not figure.met] == []
