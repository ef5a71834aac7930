// The previous release runs beside this one during an upgrade, so a migration must leave it all that it uses.
import assert from "node:assert/strict";
import { test } from "node:test";
import { migrations } from "./migrate.js";

/** The only functions that a migration may drop. No release has called them; 0.1.0 commits with oakum.commit_all. */
const NEVER_CALLED = ["commit", "commit_as"];

const CREATES = /^create (table|index|function|trigger)/;
/** An older release's inserts do not name a new column, so it must be nullable or have a default. */
const ADDS_OPTIONAL_COLUMNS = /^alter table \S+\s+add column (?!.*not null(?! default))/s;

function isCompatible(statement, addedColumns) {
  const droppedFunction = /^drop function oakum\.(\w+)$/.exec(statement)?.[1];
  if (droppedFunction) return NEVER_CALLED.includes(droppedFunction);

  // An update may fill the columns that the same migration adds.
  const assignments = /^update .*?\sset\s(.*?)\s(from|where)\s/s.exec(statement)?.[1];
  if (assignments) return [...assignments.matchAll(/(\w+) =/g)].every(([, column]) => addedColumns.includes(column));

  return CREATES.test(statement) || ADDS_OPTIONAL_COLUMNS.test(statement);
}

function incompatibleStatements(migration) {
  const withoutBodiesAndComments = migration.replace(/\$\$.*?\$\$|--[^\n]*/gs, "");
  const addedColumns = [...withoutBodiesAndComments.matchAll(/add column (\w+)/g)].map(([, name]) => name);
  const statements = withoutBodiesAndComments.split(";").map((text) => text.trim());
  return statements.filter((statement) => statement !== "" && !isCompatible(statement, addedColumns));
}

test("migrations only add, or drop what no release uses", () => {
  assert.deepEqual(migrations.slice(1).flatMap(incompatibleStatements), []);
});

const breaking = [
  ["dropping a function that a release calls", "drop function oakum.commit_all"],
  ["replacing a function", "create or replace function oakum.commit_one() returns int as $$ select 1 $$"],
  ["dropping a column", "alter table oakum.head drop column epoch"],
  ["adding a required column", "alter table oakum.head add column x int not null"],
  ["rewriting an old column", "update oakum.head set epoch = '' where true"],
];
for (const [name, migration] of breaking) {
  test(`that check catches ${name}`, () => assert.equal(incompatibleStatements(migration).length, 1));
}
