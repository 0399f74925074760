import re
from pathlib import Path


def test_the_manuals_example_learns_both_humps(capsys):
    manual = (Path(__file__).parents[3] / "docs" / "pomm.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], {})
    chain, learned = map(float, re.findall(r"divergence (\S+)", capsys.readouterr().out))
    assert learned < chain / 20
