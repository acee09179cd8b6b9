"""The README's example."""

import re
from pathlib import Path


def test_the_example_recommends_unseen_films(capsys):
    readme = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    names = {}
    exec(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1], names)
    ratings, offered = names["ratings"], names["films"].recommend(7, n=3)["item"]
    assert len(set(offered) - set(ratings.loc[ratings["userId"] == 7, "title"])) == 3
    printed = capsys.readouterr().out
    assert "Monsters, Inc." in printed
    assert "Shining, The" in printed
