"""The databases' own indexes of `SearchEntry`. Any user who may create a table may create these."""

from typing import Any

from django.db import migrations

# It keeps no text, and no positions: only which entries have each term.
SQLITE = [
    "CREATE VIRTUAL TABLE sessions_app_searchterms"
    " USING fts5(terms, content='', detail=none, columnsize=0, tokenize=ascii)",
    "INSERT INTO sessions_app_searchterms (sessions_app_searchterms, rank) VALUES ('usermerge', 2)",
]

SEPARATORS = (
    r"\u0001-\u001f\u0021-\u002f\u003a-\u0040\u005b-\u0060\u007b-\u00bf\u00d7\u00f7"
    r"\u05be\u060c\u061b\u061f\u06d4\u0964\u0965\u2000-\u206f\u3000-\u3004\u3008-\u303f\ufe00-\ufe6f"
)
UNSPACED = (
    r"\u05d0-\u05f2\u0620-\u06d3\u0e00-\u109f\u1100-\u11ff\u1780-\u17ff\u1950-\u1aaf\u1b00-\u1b7f"
    r"\u20a0-\u2bff\u3005-\u3007\u3040-\u9fff\ua000-\ua4cf\ua980-\ua9df\uac00-\ud7af\uf900-\ufaff"
    r"\U0001f000-\U0003ffff"
)
POSTGRESQL = [
    # Doubling each letter of "ABC" around a space gives its pairs: "A AB BC C".
    rf"""CREATE FUNCTION unbroken_terms(words text) RETURNS tsvector
    LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE COST 10000 AS $$ BEGIN
        words := regexp_replace(words, '[{SEPARATORS}]+', ' ', 'g');
        words := regexp_replace(words, '[{UNSPACED}]+', ' \& ', 'g');
        words := regexp_replace(words, '[{UNSPACED}]', '\& \&', 'g');
        RETURN array_to_tsvector(array_remove(string_to_array(words, ' '), '')::varchar(12)[]::text[]);
    END $$""",
    # Each search reads the whole pending list.
    "CREATE INDEX unbroken_entry_terms ON sessions_app_searchentry"
    " USING gin (unbroken_terms(labels || ' ' || words)) WITH (gin_pending_list_limit = 64)",
    # The planner cannot tell how many entries start with a word. Any plan but a whole bitmap of the
    # index works out each entry's terms again, which takes minutes.
    """CREATE FUNCTION unbroken_find(query tsquery, after bigint, until bigint, most bigint)
    RETURNS SETOF bigint LANGUAGE plpgsql STABLE
    SET enable_seqscan = off SET enable_indexscan = off SET jit = off SET work_mem = '128MB'
    SET max_parallel_workers_per_gather = 0 SET plan_cache_mode = force_custom_plan
    AS $$ BEGIN
        RETURN QUERY SELECT id FROM sessions_app_searchentry
        WHERE unbroken_terms(labels || ' ' || words) @@ query AND id > after AND id <= until LIMIT most;
    END $$""",
]
UNDO = {
    "sqlite": ["DROP TABLE sessions_app_searchterms"],
    "postgresql": ["DROP FUNCTION unbroken_find, unbroken_terms CASCADE"],
}


def running(statements: dict[str, list[str]]) -> Any:
    def run(apps: Any, schema_editor: Any) -> None:
        for statement in statements[schema_editor.connection.vendor]:
            schema_editor.execute(statement, None)

    return run


class Migration(migrations.Migration):
    dependencies = [("sessions_app", "0008_packs")]

    operations = [migrations.RunPython(running({"sqlite": SQLITE, "postgresql": POSTGRESQL}), running(UNDO))]
