import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { Template } from "./template.js";

const scope = {
  values: { port: 80, name: "shop", off: "no", on: true, list: [1, 2], map: { b: 2, a: 1 }, key: "a" },
  peers: {
    web: [
      { name: "w1", address: "10.0.0.1" },
      { name: "w2", address: "10.0.0.2" },
    ],
  },
};
const render = (source, variables = scope) => new Template(source).render(variables);

const RENDERED = [
  ["keeps the last line break", "{{ values.port }}\n", "80\n"],
  ["drops the line break after a statement", "{% for n in values.list %}\n{{ n }}\n{% endfor %}\n", "1\n2\n"],
  ["escapes nothing", "{{ '<a href=\"&\">' }}", '<a href="&">'],
  [
    "goes through a map in the order of its keys",
    "{% for k, v in values.map.items() %}{{ k }}{{ v }}{% endfor %}",
    "a1b2",
  ],
  ["gives a default at any depth", "{{ values.x.y.z | default(1) }} {{ values.port | d(1) }}", "1 80"],
  ["tests whether a name is defined", "{{ values.x.y is defined }} {{ values.x is not defined }}", "false true"],
  ["skips a name in a branch that is not taken", "{% if values.x is defined %}{{ values.x }}{% endif %}", ""],
  ["takes subscripts", "{{ values['name'] }} {{ values.list[1] }} {{ values.map[values.key] }}", "shop 2 1"],
  ["takes slices and computed subscripts", "{{ values.list[1:] }} {{ values.list[values.port - 80] }}", "[2] 1"],
  ["maps an attribute", "{{ peers.web | map(attribute='address') | join(',') }}", "10.0.0.1,10.0.0.2"],
  ["filters a loop", "{% for n in values.list if n > 1 %}{{ n }}{{ loop.index }}{% endfor %}", "21"],
  ["has macros", "{% macro m(a, b=2) %}{{ a + b }}{% endmacro %}{{ m(1) }}{{ m(a=1, b=values.port) }}", "381"],
  [
    "has namespaces",
    "{% set s = namespace(n=0) %}{% for n in values.list %}{% set s.n = s.n + n %}{% endfor %}{{ s.n }}",
    "3",
  ],
  ["has with", "{% with a = values.port %}{{ a }}{% endwith %}", "80"],
  ["leaves raw text and comments alone", "{% raw %}{{ a }}{% endraw %}{# {{ b }} #}", "{{ a }}"],
  ["leaves strings alone", "{{ 'a.b }} c' ~ values.name }}", "a.b }} cshop"],
  ["reads nested maps", "{{ {'a': {'b': values.port}}.a.b }}", "80"],
  ["controls white space", "a {{- values.port -}} b {%- if values.on -%} c {%- endif %}", "a80bc"],
  ["reads words as booleans", "{{ values.off | bool }} {{ 'Yes' | bool }} {{ values.on | bool }}", "false true true"],
  ["quotes for a shell", `{{ "it's" | quote }}`, `'it'\\''s'`],
  ["writes JSON and YAML", "{{ values.map | to_json }} {{ [values.off] | to_yaml }}", '{"a":1,"b":2} - "no"\n'],
];
for (const [name, source, want] of RENDERED) {
  test(`a template ${name}`, () => {
    assert.deepEqual(new Template(source).check({ values: null, peers: { web: null } }), []);
    assert.equal(render(source), want);
  });
}

const UNKNOWN_USES = [
  "X",
  "X | upper",
  "X | int",
  "X ~ 'a'",
  "X == 1",
  "[X]",
  "X | tojson",
  "X | join(',')",
  "1 if X else 2",
];
for (const use of UNKNOWN_USES) {
  test(`an unknown name fails with its line in {{ ${use} }}`, () => {
    const { message, line } = render(`a\n{{ values\n.port }}\n{{ ${use.replace("X", "values.prot")} }}`);
    assert.deepEqual([line, message], [4, 'values.prot is unknown; did you mean "port"?']);
  });
}

const FAILING = [
  [
    "an attribute of a loop's variable",
    "{% for p in peers.web %}{{ p.adress | trim }}{% endfor %}",
    /^p.adress is unknown/,
  ],
  ["a mapped attribute", "{{ peers.web | map(attribute='adress') | join }}", /no attribute "adress"/],
  ["a computed key", "{{ values.map[values.name] | upper }}", /^values.map\[values.name\] is unknown/],
  ["the word no as a condition", "{% if values.off %}on{% endif %}", /^values.off is text, which counts as true/],
  [
    "endless loops",
    "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
    /2,000,000 steps/,
  ],
  ["endless recursion", "{% macro a() %}{{ a() }}{% endmacro %}{{ a() }}", /recursion limit/],
  ["a vast text", "{{ 'a' * 1000000000 }}", /grows too large/],
  ["a large result", "{{ 'a' * 2000000 }}", /grows too large/],
  [
    "doubling",
    "{% set s = namespace(t='a') %}{% for n in range(64) %}{% set s.t = s.t ~ s.t %}{% endfor %}",
    /grows too large/,
  ],
  ["a vast list in one filter", "{{ ([1] * 2000000000) | sum }}", /more than 2s/],
  ["a chain of filters that overflows the stack", `{{ 1${"|abs".repeat(50_000)} }}`, /grows too large/],
];
for (const [name, source, want] of FAILING) {
  test(`a template fails on ${name}, and the next one renders`, () => {
    assert.match(render(source).message, want);
    assert.equal(render("{{ values.port }}"), "80");
  });
}

const MISTAKES = [
  ["bad syntax", "a\n{% for %}", /^syntax error/],
  ["a bare name, even with a default", "\n{{ port | default(1) }}", /so a value is values.port$/],
  ["an unknown key in a branch", "{% if false %}\n{{ peers.wbe }}{% endif %}", /did you mean "web"/],
  ["an unknown filter in a branch", "{% if false %}\n{{ 1 | nope }}{% endif %}", /no filter named nope/],
  ["an unknown function", "\n{{ lookup('pipe', 'id') }}", /^lookup is unknown/],
  ["the engine's debug function", "\n{{ debug() }}", /^debug is unknown/],
  ["an include", "\n{% include '/etc/passwd' %}", /cannot read other files/],
];
for (const [name, source, want] of MISTAKES) {
  test(`a check finds ${name}`, () => {
    const [failure, ...others] = new Template(source).check({ values: null, peers: { web: null } });
    assert.match(failure.message, want);
    assert.deepEqual([failure.line, others], [2, []]);
  });
}

test("any value stays text", () => {
  const pieces = fc.oneof(
    fc.string({ unit: "grapheme" }),
    fc.constantFrom("{{ 1 }}", "{% if %}", "\r\n", '"', "'", "\\"),
  );
  const texts = fc.array(pieces).map((parts) => parts.join(""));
  const staysText = fc.property(texts, (text) => {
    assert.equal(render("<{{ values.text }}>", { values: { text } }), `<${text}>`);
  });
  fc.assert(staysText, { seed: 1 });
});
