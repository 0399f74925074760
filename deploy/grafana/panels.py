"""The parts that the dashboards share. A query is given as (legend, PromQL)."""

from string import ascii_uppercase

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as schema
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = styles.DataSourceRef(type_val="prometheus", uid="${datasource}")


def choice(name, label, query):
    return (
        dashboard.QueryVariable(name)
        .label(label)
        .datasource(SOURCE)
        .query(query)
        .refresh(schema.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(schema.VariableSort.NATURAL_ASC)
    )


def board(name, description, since):
    others = (
        dashboard.DashboardLink("modewatch")
        .type(schema.DashboardLinkType.DASHBOARDS)
        .tags(["modewatch"])
        .include_vars(True)
        .placement(None)
    )
    return (
        dashboard.Dashboard(f"modewatch: {name}")
        .uid(f"modewatch-{name}")
        .description(description)
        .tags(["modewatch"])
        .link(others)
        .refresh("30s")
        .time(f"now-{since}", "now")
        .tooltip(schema.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").label("Prometheus").type("prometheus"))
        .with_variable(choice("job", "Service", "label_values(modewatch_ready, job)"))
    )


def settings(values):
    return [schema.DynamicConfigValue(name, value) for name, value in values.items()]


def filled(panel, title, description, queries, *, span, height, instant=False, rows=False):
    for name, (legend, expression) in zip(ascii_uppercase, queries, strict=False):
        query = prometheus.Dataquery().datasource(SOURCE).ref_id(name).expr(expression).legend_format(legend)
        query = query.instant() if instant else query.range()
        panel.with_target(query.format(PromQueryFormat.TABLE) if rows else query)
    return panel.title(title).description(description).datasource(SOURCE).span(span).height(height)


def number(title, description, expression, *, legend="", alarm=None, unit="short", span=4):
    """The present value, in the `alarm` colour when it is 1 or more."""
    steps = [schema.Threshold(None, "text"), *([schema.Threshold(1, alarm)] if alarm else [])]
    return (
        filled(stat.Panel(), title, description, [(legend, expression)], span=span, height=4, instant=True)
        .unit(unit)
        .graph_mode(styles.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(dashboard.ThresholdsConfig().mode(schema.ThresholdsMode.ABSOLUTE).steps(steps))
    )


def lines(title, description, *queries, unit="short", span=12):
    legend = (
        common.VizLegendOptions()
        .show_legend(True)
        .display_mode(styles.LegendDisplayMode.LIST)
        .placement(styles.LegendPlacement.BOTTOM)
    )
    return (
        filled(timeseries.Panel(), title, description, queries, span=span, height=8)
        .unit(unit)
        .legend(legend)
        .tooltip(common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI))
        .color_scheme(dashboard.FieldColor().mode(schema.FieldColorModeId.PALETTE_CLASSIC))
    )


def stacked(title, description, query, **options):
    stacking = common.StackingConfig().mode(styles.StackingMode.NORMAL)
    return lines(title, description, query, **options).stacking(stacking).fill_opacity(60).min(0)


def listing(title, description, labels, columns, *, order, height):
    """A table with the given labels, then a column for each (heading, PromQL, settings).

    A tuple of labels in place of a heading shows those, and not the value.
    Rows are sorted by the `order` heading.
    """
    queries = [("", expression) for _, expression, _ in columns]
    panel = filled(
        table.Panel(), title, description, queries, span=24, height=height, instant=True, rows=True
    )
    headings, hidden = {label: label.capitalize() for label in labels}, ["Time"]
    for name, (heading, _, _) in zip(ascii_uppercase, columns, strict=False):
        if isinstance(heading, tuple):
            headings |= {label: label.capitalize() for label in heading}
            hidden.append(f"Value #{name}")
        else:
            headings[f"Value #{name}"] = heading
    layout = {
        "excludeByName": dict.fromkeys(hidden, True),
        "indexByName": {name: index for index, name in enumerate(headings)},
        "renameByName": headings,
    }
    for heading, _, values in columns:
        if values:
            panel.override_by_name(heading, settings(values))
    return (
        panel.with_transformation(schema.DataTransformerConfig("merge", options={}))
        .with_transformation(schema.DataTransformerConfig("organize", options=layout))
        .sort_by([common.TableSortByFieldState().display_name(order[0]).desc(order[1] == "descending")])
    )
