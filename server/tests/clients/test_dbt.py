import json
import os
import subprocess
import sys
from pathlib import Path

PROJECT = {
    "dbt_project.yml": """
name: shop
profile: shop
flags: {send_anonymous_usage_stats: false}
models: {shop: {+persist_docs: {relation: true, columns: true}}}
""",
    "profiles.yml": """
shop:
  target: test
  outputs:
    test:
      type: postgres
      host: "{{ env_var('PGHOST') }}"
      port: "{{ env_var('PGPORT') | int }}"
      user: "{{ env_var('PGUSER') }}"
      password: "{{ env_var('PGPASSWORD') }}"
      dbname: "{{ env_var('PGDATABASE') }}"
      schema: analytics
      threads: 3
""",
    "models/sales.sql": "{{ config(materialized='table', indexes=[{'columns': ['id']}]) }} select * from {{ ref('raw') }}",
    "models/large.sql": "select id, amount from {{ ref('sales') }} where amount > 10",
    "models/largest.sql": "select max(amount) as amount from {{ ref('large') }}",
    "models/running.sql": """
{{ config(materialized='incremental', unique_key='id', grants={'select': ['public']}) }}
select id, amount, changed from {{ ref('sales') }}
{% if is_incremental() %} where changed > (select max(changed) from {{ this }}) {% endif %}
""",
    "models/merged.sql": """
{{ config(materialized='incremental', unique_key='id', incremental_strategy='merge') }}
select id, amount from {{ ref('sales') }}
""",
    "models/schema.yml": """
models:
  - name: sales
    description: Each sale
    columns: [{name: id, description: Its number, data_tests: [unique, not_null]}]
""",
    "snapshots/history.sql": """
{% snapshot history %}
{{ config(target_schema='snapshots', unique_key='id', strategy='timestamp', updated_at='changed') }}
select * from {{ ref('raw') }}
{% endsnapshot %}
""",
}
SEEDS = [
    "id,amount,changed\n1,5.5,2024-01-01 00:00:00\n2,20,2024-01-01 00:00:00\n",
    "id,amount,changed\n1,5.5,2024-01-01 00:00:00\n2,30,2024-02-01 00:00:00\n3,7,2024-02-01 00:00:00\n",
]


def test_a_project_is_built_twice(psql, tmp_path):
    def dbt(*words):
        command = [Path(sys.executable).with_name("dbt"), *words, "--profiles-dir", "."]
        settings = {**os.environ, "DO_NOT_TRACK": "1"}
        done = subprocess.run(command, cwd=tmp_path, env=settings, check=False, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout

    for seed in SEEDS:
        for name, text in {**PROJECT, "seeds/raw.csv": seed}.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        for command in ("seed", "run", "snapshot"):
            dbt(command)
    dbt("test")
    dbt("docs", "generate")

    totals = [f"SELECT sum(amount) FROM analytics.{model}" for model in ("running", "merged", "largest")]
    assert psql(*totals, "SELECT count(*), count(dbt_valid_to) FROM snapshots.history").split() == [
        "42.5",
        "42.5",
        "30",
        "4|1",
    ]
    sales = json.loads((tmp_path / "target/catalog.json").read_text())["nodes"]["model.shop.sales"]
    assert (sales["metadata"]["comment"], sales["columns"]["id"]["comment"]) == ("Each sale", "Its number")
