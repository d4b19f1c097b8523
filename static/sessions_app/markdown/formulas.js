// Telling TeX from text. Its delimiters have other uses: $ is money and begins a shell's variables,
// and \[1\] is a citation with escaped brackets. So what stands between them must look like a formula.

// The bounds keep a text full of unclosed openers linear.
const DOUBLE_DOLLAR = /(?<!\$)\$\$((?:[^$\\]|\\[^]){1,4000})\$\$/y;
const DOLLAR = /\$((?:[^$\\`\n]|\\.){1,1000})\$/y;
const PARENTHESES = /\\\(((?:[^\\`]|\\[^()]){1,1000})\\\)/y;
const BRACKETS = /\\\[((?:[^\\`]|\\[^[\]]){1,4000})\\\]/y;
const NAMES =
  "(?:equation|align|alignat|gather|multline|split|array|[dr]?cases|(?:small|[pbBvV])?matrix|CD)(?:ed)?\\*?";
export const BEGIN = new RegExp(`\\\\begin\\{(${NAMES})\\}`, "y");
const ENVIRONMENT = new RegExp(`(\\\\begin\\{(${NAMES})\\}[^\`]{0,4000}?\\\\end\\{\\2\\})`, "y");

const COMMAND = /\\[A-Za-z]/;
const SCRIPT = /\^|_[{\d]|_[A-Za-z]\b/;
const WINDOWS_PATH = /^(?:[A-Z_]{4,}|env:\w+)\\/; // "$HOME\bin;$PATH"
const BETWEEN_CURRENCY_SIGNS = /^[)\]},;"”’）].|.(?<!\\)[([{"“（]$/; // "Revenue ($) with Cost ($)"
const UNFINISHED = /^[/{]|(?<![_^])[-–+*/=<>|,;:.&_]$/; // "$5-$10", "$a + $b"
const OPERATOR = /[-+*/=<>|()!^_]/;
const FUNCTIONS = /\b(?:sin|cos|tan|log|ln|exp|max|min|lim|mod|det|gcd)\b/g;
const LETTER_OR_DIGIT = /[A-Za-z0-9]/;
const CITATION = /^\^?\d[\d\s,;–-]*$/;

const hasWords = (tex) => /[A-Za-z]{3}|[^\P{L}\p{sc=Latin}\p{sc=Greek}]/u.test(tex.replace(FUNCTIONS, ""));
/** Such as "see above" or " to ": words, with nothing that only math has. */
const isProse = (tex) => !/[\\^_=+<>|]/.test(tex) && (hasWords(tex) || /\s(or|to|vs|is)\s/.test(tex));

/** Whether `before$tex$after` holds a formula. */
function isBetweenDollars(before, tex, after) {
  const inner = tex.trim();
  if (BETWEEN_CURRENCY_SIGNS.test(inner) || WINDOWS_PATH.test(inner)) return false;
  const [opensLoosely, closesLoosely] = [/^\s/.test(tex), /\s$/.test(tex)];
  const glued = LETTER_OR_DIGIT.test(before) || LETTER_OR_DIGIT.test(after) || after === "{";
  if (!opensLoosely && !closesLoosely && !glued) return !(/^\d\S* /.test(tex) && isProse(tex)); // "$5 or 5$"

  // With spaces inside or letters outside, it may well be two prices or two variables, and needs evidence.
  if (COMMAND.test(inner)) return !hasWords(inner.split("\\", 1)[0]) || opensLoosely === closesLoosely;
  if (UNFINISHED.test(inner) || isProse(tex)) return false;
  if (opensLoosely && closesLoosely && /[=^]/.test(inner) && !/[A-Za-z]{3} [A-Za-z]/.test(inner)) return true;
  if (hasWords(inner.replace(/[_^]\{[^{}]*\}/g, ""))) return false;
  if (SCRIPT.test(inner)) return true;
  if (opensLoosely !== closesLoosely || LETTER_OR_DIGIT.test(before) || /\d/.test(after)) return false;
  return /^(\p{L}|\d+)$/u.test(inner) || OPERATOR.test(inner);
}

/** Whether `\[tex\]` or `\(tex\)` is only text with its brackets escaped. */
const isEscapedText = (tex) => !/^\s/.test(tex) && isProse(tex);
export const isCitation = (tex) => CITATION.test(tex) || isEscapedText(tex);

const FORMS = [
  { pattern: DOUBLE_DOLLAR, display: true, accepts: (_, tex) => !isProse(tex) },
  { pattern: DOLLAR, display: false, accepts: isBetweenDollars },
  { pattern: PARENTHESES, display: false, accepts: (_, tex) => !(/\s/.test(tex) && isEscapedText(tex)) },
  { pattern: BRACKETS, display: true, accepts: (_, tex) => !isCitation(tex) },
  { pattern: ENVIRONMENT, display: true, accepts: () => true },
];

/** The formula that begins at this position of a text, as {tex, display, end}, if one does. */
export function formulaAt(text, at) {
  for (const { pattern, display, accepts } of FORMS) {
    pattern.lastIndex = at;
    const [, tex] = pattern.exec(text) ?? [];
    const end = pattern.lastIndex;
    if (tex?.trim() && accepts(text[at - 1] ?? "", tex, text[end] ?? "")) return { tex, display, end };
  }
  return null;
}
