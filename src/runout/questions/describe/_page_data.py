"""The sections on the data itself: files, columns and clusters."""

from runout.data.content import Block, Cell, Chart, ReportTable, Series
from runout.data.formatting import counted, number, percent
from runout.questions.describe._evaluation import Survey
from runout.survey.clusters import FEWEST_ROWS
from runout.survey.grades import ColumnGrade
from runout.survey.links import FileLink
from runout.survey.remarks import GRADES


def files(survey: Survey) -> list[Block]:
    """How the files link, and how much of each event log has readings."""
    if not survey.links:
        return []
    main = survey.files[0]
    links: list[list[Cell]] = [["the main file", None, None], *map(_link_cells, survey.links)]
    rows: list[list[Cell]] = [
        [table.name, len(table), table.frame.width, table.time, *cells]
        for table, cells in zip(survey.files, links, strict=True)
    ]
    header = ["File", "Rows", "Columns", "Time", "Links on", "Rows per id", "Ids in the main file"]
    blocks: list[Block] = [ReportTable("Links", f"Each file against {main.name}.", header, rows)]
    logs = [(log.file, log.events, log.covered) for log in survey.logs if log.covered is not None]
    if logs:
        caption = "A model can learn only from events that fall within their machine's readings."
        blocks.append(
            ReportTable("Events", caption, ["File", "Events", "Within the readings"], logs)
        )
    return blocks


def _link_cells(link: FileLink) -> list[Cell]:
    if not link.on:
        return ["no shared id", None, None]
    return [", ".join(link.on), number(link.rows_per_id, 3), f"{link.shared:,} of {link.ids:,}"]


def columns(survey: Survey) -> list[Block]:
    """A grade for each column, worst first."""
    header = ["Column", "Grade", "Why", "Holds", "Missing", "Distinct", "Min", "Median", "Max"]
    blocks: list[Block] = [
        "A poor column is of no use as it is. A fair one is usable once its remark is understood."
    ]
    for name, grades in survey.grades.items():
        ranked = sorted(grades, key=lambda one: (one.holds != "time", -GRADES.index(one.grade)))
        blocks.append(ReportTable(name, "", header, [_grade_cells(grade) for grade in ranked]))
    return blocks


def _grade_cells(grade: ColumnGrade) -> list[Cell]:
    why = "; ".join(remark.text for remark in grade.remarks)
    levels = [None if x is None else number(x, 4) for x in (grade.low, grade.median, grade.high)]
    missing = percent(grade.missing)
    return [grade.name, grade.grade, why, grade.holds, missing, grade.distinct, *levels]


def clusters(survey: Survey) -> list[Block]:
    """Clusters of like rows, looked for only where there is no target."""
    if survey.outcomes:
        return []
    if not (found := survey.clustering):
        return [f"Clustering needs a measurement and {FEWEST_ROWS} or more rows."]
    main, sampled = survey.files[0], len(found.labels)
    rows = f"the {sampled:,} rows" if sampled == len(main) else f"a sample of {sampled:,} rows"
    basis = f"On {counted(found.columns, 'measurement')}, {rows} of {main.name}"
    if not found.clusters:
        return [f"{basis} form one cloud: there are no distinct clusters."]
    cells: list[list[Cell]] = [
        [f"cluster {label}", percent(cluster.share), "; ".join(cluster.traits)]
        for label, cluster in enumerate(found.clusters, 1)
    ]
    points = [found.plane[found.labels == label].T.tolist() for label in range(len(cells))]
    return [
        f"{basis} fall into {found.count} clusters, with few rows between them.",
        ReportTable(
            "What sets each apart",
            "A cluster's median against that of all other rows.",
            ["Cluster", "Rows", "Traits"],
            cells,
        ),
        Chart(
            "The rows, seen from their widest side",
            "Like rows lie close. Clusters that overlap here are apart in another direction.",
            "first principal component",
            "second principal component" if found.columns > 1 else "spread out at random",
            [Series(f"cluster {i}", x, y, "points") for i, (x, y) in enumerate(points, 1)],
        ),
    ]
