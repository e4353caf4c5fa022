"""Training whatever the SETEAB paper's tables need, from the corpora at hand."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from datasets import Dataset

from emotone.corpora import CORPORA, DataSource, column, folds, load_data
from emotone.errors import EmotoneError, notify
from emotone.files import read_json, write_json
from emotone.text import folder_name
from emotone.training import Recipe, load_recipe
from emotone.training.cross_validation import fold_caveats, run_trial, save_folds
from research.paper.figures import OPEN_CORPORA, PAPER


@dataclass(frozen=True)
class Table:
    protocol: str
    corpora: list[str]
    recipes: list[str]


@dataclass(frozen=True)
class Benchmark:
    """One set of folds. Tables that name the same one share its runs."""

    protocol: str
    corpora: tuple[str, ...]

    @property
    def name(self) -> str:
        return "-".join([self.protocol, *self.corpora])


_CROSS_RECIPES = [row["recipes"][0] for row in PAPER["models"].values() if "cross" in row]
TABLES = {
    "1": Table("emobox", PAPER["corpora"], [row["recipes"][0] for row in PAPER["models"].values()]),
    "2": Table("emobox", PAPER["corpora"], [row["recipes"][0] for row in PAPER["ablations"].values()]),
    "3": Table("emobox-cross-corpus", PAPER["cross_corpora"], _CROSS_RECIPES),
    "4": Table("emobox-cross-corpus", PAPER["cross_corpora"], _CROSS_RECIPES),
    "cross": Table("cross-corpus", OPEN_CORPORA, _CROSS_RECIPES),
}


def plan(
    root: Path, tables: Sequence[str] = (), corpora: Sequence[str] = (), recipes: Sequence[str] = ()
) -> dict[Benchmark, list[str]]:
    """The recipes to run on each benchmark. An empty choice means all that the tables have."""
    _check_among("--tables", tables, list(TABLES))
    chosen = {name: TABLES[name] for name in tables or TABLES}
    _check_among("--corpora", corpora, sorted({name for table in chosen.values() for name in table.corpora}))
    work: dict[Benchmark, list[str]] = {}
    for name, table in chosen.items():
        wanted = [corpus for corpus in table.corpora if corpus in (corpora or table.corpora)]
        present = [corpus for corpus in wanted if (root / corpus).is_dir()]
        if absent := [corpus for corpus in wanted if corpus not in present]:
            notify(f"Table {name}: skipping {', '.join(absent)}, for which {root} has no folder.")
        groups = [(corpus,) for corpus in present] if table.protocol == "emobox" else [tuple(present)]
        if table.protocol != "emobox" and len(present) < 2:
            notify(f"Table {name}: skipped, because it needs two of {', '.join(table.corpora)}.")
            continue
        for group in groups:
            queue = work.setdefault(Benchmark(table.protocol, group), [])
            queue += [recipe for recipe in dict.fromkeys(recipes or table.recipes) if recipe not in queue]
    if not work:
        raise EmotoneError(
            f"{root} holds too few corpora for those tables. Give each a folder of its own name."
        )
    return work


def _check_among(option: str, given: Sequence[str], known: list[str]) -> None:
    if unknown := [name for name in given if name not in known]:
        raise EmotoneError(f"{option} has no {unknown[0]!r}. Choose from: {', '.join(known)}.")


def incomplete(data: Mapping[str, Dataset]) -> list[str]:
    """Corpora that lack clips, whose scores must not pass for the whole corpus's."""
    counts = Counter(corpus for table in data.values() for corpus in column(table, "corpus"))
    return [name for name, count in counts.items() if count < (CORPORA[name].clips or 0)]


def run_plan(
    work: dict[Benchmark, list[str]], root: Path, output: Path, results: Path, overrides: Sequence[str] = ()
) -> None:
    """Each result is saved as soon as it is known, and a saved one is never trained again."""
    recipes = {name: load_recipe(name, overrides) for names in work.values() for name in names}
    lists = root / "emobox" if (root / "emobox").is_dir() else None
    for benchmark, names in work.items():
        parts = None
        partial: list[str] = []
        for recipe in (recipes[name] for name in names):
            stem = folder_name(recipe.name, *overrides)
            file = results / benchmark.name / f"{stem}.json"
            settings = recipe.model_dump(mode="json")
            if file.exists():
                changed = Recipe.model_validate(read_json(file)["settings"]) != recipe
                notify(f"Keeping {file}" + (", though the recipe has changed since." if changed else "."))
                continue
            if parts is None:
                data = load_data(DataSource(root, ",".join(benchmark.corpora)))
                partial = incomplete(data)
                parts = folds(data, benchmark.protocol, lists=lists)
                save_folds(parts, output / benchmark.name)
            summary = run_trial(recipe, parts, output / benchmark.name / stem).summary()
            summary["caveats"] += fold_caveats(parts)
            origin = {
                "protocol": benchmark.protocol,
                "corpora": benchmark.corpora,
                "overrides": list(overrides),
                "incomplete": partial,
            }
            write_json(file, {"recipe": recipe.name, **origin, **summary, "settings": settings})
            notify(f"{recipe.name} on {benchmark.name}: {100 * summary['mean']['ua']:.2f} UA, in {file}")
