# Copy to .github/workflows/simbench.yml. It expects scenarios in scenarios/ that name your own
# controller, and simbench's source as a submodule in vendor/simbench. The package of that name on
# PyPI is unrelated.
name: simbench

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  safety:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: vendor/simbench/constraints.txt
      - name: Install
        run: pip install --constraint vendor/simbench/constraints.txt ./vendor/simbench

      - name: Run every scenario
        run: simbench run scenarios --require-qualified --out runs/scenarios

      - name: Bound the failure rate
        run: |
          simbench campaign scenarios/injection.py --episodes 150 --max-failure-rate 0.05 \
            --require-qualified --out runs/candidate

      - name: Check out the base branch
        if: github.event_name == 'pull_request'
        uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base
      - name: Run the same seeds on it
        if: github.event_name == 'pull_request'
        working-directory: base
        # If your plug-ins are an installed package, install the base branch's here first.
        # The baseline may fail. compare refuses it if it did not finish.
        continue-on-error: true
        run: simbench campaign scenarios/injection.py --episodes 150 --out ../runs/baseline
      - name: Compare
        if: github.event_name == 'pull_request'
        run: simbench compare runs/baseline runs/candidate --require-qualified --out runs/compare

      - name: Keep the reports
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: simbench
          path: runs
