"""`templates list` and `templates delete`."""

from dataclasses import asdict
from typing import Annotated

import typer

from strictstream.cli.common import DEFAULT_CONFIG, AsJson, Config, load_config, print_json, strip_controls
from strictstream.core.errors import SettingsError

app = typer.Typer(help="Layouts that are extracted with no model call.", no_args_is_help=True)

SchemaFilter = Annotated[str | None, typer.Option("--schema", help="Only templates of this schema.")]
TenantFilter = Annotated[str | None, typer.Option("--tenant", help="Only templates of this tenant.")]


@app.command("list")
def list_templates(
    schema: SchemaFilter = None, tenant: TenantFilter = None, config: Config = DEFAULT_CONFIG, as_json: AsJson = False
) -> None:
    """List the templates and their states."""
    from strictstream.review.templates import TemplateCatalog

    for one in TemplateCatalog(load_config(config), schema, tenant).list_templates():
        if as_json:
            print_json(asdict(one))
        else:
            scope = f"{one.tenant}/{one.schema}" if one.tenant else one.schema
            counts = f"{one.samples:>2} samples  {one.corrections:>2} corrections"
            print(strip_controls(f"{one.id}  {one.state:<8}  {counts}  {one.updated_at[:16]}  {scope}  {one.title}"))


@app.command("delete")
def delete_templates(
    ids: Annotated[list[str] | None, typer.Argument(metavar="ID...")] = None,
    deletes_all: Annotated[bool, typer.Option("--all", help="Every template that the filters select.")] = False,
    containing: Annotated[str | None, typer.Option(metavar="TEXT", help="Only the samples with this text.")] = None,
    schema: SchemaFilter = None,
    tenant: TenantFilter = None,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Delete templates and their stored documents. Running workers stop using them, and learn them again."""
    from strictstream.review.templates import TemplateCatalog

    if bool(ids) + deletes_all + (containing is not None) != 1:
        raise SettingsError("give exactly one of template ids, --all and --containing")
    catalog = TemplateCatalog(load_config(config), schema, tenant)
    if ids:
        catalog.delete_templates(ids)
    elif containing is not None:
        ids = catalog.delete_samples(containing)
    else:
        catalog.delete_all()
        ids = [summary.id for summary in catalog.list_templates()]
    for id in ids:
        if as_json:
            print_json({"deleted": id})
        else:
            print(f"deleted {strip_controls(id)}")
