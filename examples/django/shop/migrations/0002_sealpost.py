"""Adds sealpost's tables, so that Django's test databases have them too."""

import json
import subprocess

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def add_sealpost(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    for statement in json.loads(subprocess.check_output(["sealpost", "schema", "--json"])):
        # With no parameters, Django leaves the statement's % signs alone.
        schema_editor.execute(statement, params=None)


class Migration(migrations.Migration):
    dependencies = (("shop", "0001_initial"),)
    operations = (migrations.RunPython(add_sealpost),)
