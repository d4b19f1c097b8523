// A form for a question, drawn from its JSON schema. Loaded when an answer first asks one.
// Each field has an `element` and a `read()`, which gives undefined if the field was left empty.

import { create, parseExactly, word } from "./dom.js";

const MOST_RADIOS = 6;
const INPUT_TYPES = { date: "date", time: "time", email: "email", uri: "url" };
let groups = 0;

/** The schema without references, and without an alternative that only allows null. */
function resolve(schema, root, depth = 0) {
  if (typeof schema !== "object" || !schema || depth > 8) return {};
  const { $ref, anyOf, ...own } = schema;
  const step = (holder, name) => holder?.[name];
  if ($ref) return { ...resolve($ref.split("/").slice(1).reduce(step, root), root, depth + 1), ...own };
  const kinds = anyOf?.filter((each) => each.type !== "null");
  if (kinds?.length !== 1) return schema;
  return { ...resolve(kinds[0], root, depth + 1), ...own, nullable: anyOf.length > 1 };
}

/** `[label, value]` for each value that the schema allows, if it lists them. */
function choicesOf(schema) {
  if (schema.type === "boolean") return [true, false].map((value) => [word(value ? "yes" : "no"), value]);
  const listed = schema.enum?.map((value) => ({ const: value })) ?? schema.oneOf ?? schema.anyOf ?? [schema];
  const labelOf = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  if (!listed.every((each) => each.const !== undefined)) return null;
  return listed.map((each) => [(each !== schema && each.title) || labelOf(each.const), each.const]);
}

const hint = (text) => (text ? create("small", {}, text) : "");
const labelled = (label, schema, control) =>
  create("label", { className: "ub-field" }, create("span", {}, label), control, hint(schema.description));
const group = (label, schema, ...children) =>
  create(
    "fieldset",
    { className: "ub-field" },
    create("legend", {}, label),
    ...children,
    hint(schema.description),
  );

function choiceField(schema, label, required, choices) {
  const preset = choices.findIndex(([, value]) => value === schema.default);
  if (choices.length > MOST_RADIOS) {
    const select = create("select", { required }, new Option());
    choices.forEach(([text], index) => select.add(new Option(text, index, false, index === preset)));
    return { element: labelled(label, schema, select), read: () => choices[select.value]?.[1] };
  }
  const name = `ub-choice-${++groups}`;
  const radios = choices.map((_, index) =>
    create("input", { type: "radio", name, required, checked: index === preset }),
  );
  return {
    element: group(
      label,
      schema,
      ...radios.map((radio, index) => create("label", {}, radio, choices[index][0])),
    ),
    read: () => choices[radios.findIndex((radio) => radio.checked)]?.[1],
  };
}

function typedField(schema, label, control, parse) {
  return {
    element: labelled(label, schema, control),
    read: () => (control.value.trim() ? parse(control.value) : undefined),
  };
}

function jsonField(schema, label, required) {
  const value = schema.default == null ? "" : JSON.stringify(schema.default, null, 2);
  const box = create("textarea", { required, value, className: "ub-json", spellcheck: false });
  box.addEventListener("input", () => {
    try {
      if (box.value.trim()) JSON.parse(box.value);
      box.setCustomValidity("");
    } catch {
      box.setCustomValidity(word("bad_json"));
    }
  });
  return typedField({ description: word("as_json", JSON.stringify(schema)) }, label, box, parseExactly);
}

function objectField(schema, label, root) {
  const fields = Object.entries(schema.properties).map(([name, property]) => {
    const own = resolve(property, root);
    const named = schema.required?.includes(name);
    const required = Boolean(named) && !own.nullable;
    // A nested object is JSON, so a schema that refers to itself ends here.
    return { name, named, ...field(own, property.title ?? name, required) };
  });
  const valueOf = ({ read, named }) => read() ?? (named ? null : undefined);
  return {
    element: group(label, {}, ...fields.map((each) => each.element)),
    read: () => Object.fromEntries(fields.map((each) => [each.name, valueOf(each)])),
  };
}

function field(schema, label, required) {
  const choices = choicesOf(schema);
  const value = schema.default ?? "";
  if (choices) return choiceField(schema, label, required, choices);
  if (["number", "integer"].includes(schema.type)) {
    const limits = {
      min: schema.minimum ?? "",
      max: schema.maximum ?? "",
      step: schema.type === "number" ? "any" : 1,
    };
    const exactly = (text) => (/^-?[1-9]\d*$/.test(text) ? parseExactly(text) : Number(text));
    return typedField(
      schema,
      label,
      create("input", { type: "number", required, value, ...limits }),
      exactly,
    );
  }
  if (schema.type !== "string") return jsonField(schema, label, required);
  const type = INPUT_TYPES[schema.format] ?? "text";
  const box = create("input", { type, required, value, dir: "auto", autocomplete: "off" });
  return typedField(schema, label, box, (text) => text.trim());
}

/** Fill the card's form. The card fires `unbroken:form` then, and `unbroken:input` with the value on a submit. */
export function drawForm(card, { question, schema: root }) {
  const form = card.querySelector("form");
  const schema = resolve(root, root);
  const label = create("span", { className: "ub-unseen" }, question);
  const { element, read } = schema.properties
    ? objectField(schema, label, root)
    : field(schema, label, !schema.nullable);
  form.prepend(element);
  form.querySelector("button").disabled = false;
  card.dispatchEvent(new Event("unbroken:form", { bubbles: true }));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    card.dispatchEvent(
      new CustomEvent("unbroken:input", { bubbles: true, detail: { value: read() ?? null } }),
    );
  });
}
