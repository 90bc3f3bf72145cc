"""Draw the figures of the README and of the worked analysis, from those pages' own samples."""

from pathlib import Path

from run_samples import BLOCK, ROOT, run_python

FIGURES = {"README.md": "exact_and_sampled.png", "docs/analysis.md": "bills.png"}

for page, image in FIGURES.items():
    names = {}
    for language, code, _ in BLOCK.findall((ROOT / page).read_text(encoding="utf-8")):
        if language == "python":
            run_python(code, names)
    names["figure"].savefig(Path(ROOT, "docs/images", image), dpi=110)
