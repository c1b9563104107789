// Colours for C, C++, Rust and their kin, a line at a time, so that only what is on screen costs anything.

const KEYWORDS = new Set(
  `alignas alignof as asm async auto await break case catch class co_await co_return co_yield concept const const_cast
  consteval constexpr continue decltype default defer delete do dyn dynamic_cast else enum explicit extern false final
  fn for friend func goto if impl in inline let loop match mod move mut mutable namespace new noexcept nullptr NULL
  operator override private protected pub public register reinterpret_cast requires return self Self sizeof static
  static_assert static_cast struct switch template this throw trait true try typedef typename union unsafe use using
  virtual volatile where while bool char double float int long short signed unsigned void size_t wchar_t`.split(/\s+/),
);

const TOKEN = new RegExp(
  [
    /(?<comment>\/\/.*|\/\*.*?(?:\*\/|(?<unclosed>$)))/,
    /(?<string>"(?:\\.|[^"\\])*"|'(?:\\[^']+|\\'|[^'\\])')/,
    /(?<directive>^\s*#\s*\w+)/,
    /(?<number>\b\d[\w.]*)/,
    /(?<word>[A-Za-z_]\w*)/,
  ]
    .map((part) => part.source)
    .join("|"),
  "g",
);

/** Generated files have lines of megabytes. */
const MAX_LINE_LENGTH = 2000;

/** Returns a function that gives the nodes for a line of a file, counted from 1. */
const highlighter = remembered((file) => {
  const lines = sourceLines(file) ?? [];
  // Whether each line starts inside a block comment, known as far as anyone has looked.
  const inComment = [false];
  return (number) => {
    const text = lines[number - 1] ?? "";
    while (inComment.length < Math.min(number, lines.length)) {
      inComment.push(endsInComment(lines[inComment.length - 1], inComment.at(-1)));
    }
    const pieces = tokens(text.slice(0, MAX_LINE_LENGTH), inComment[number - 1]).pieces;
    const nodes = pieces.map(([kind, piece]) => (kind ? el(`span.${kind}`, piece) : piece));
    return text.length > MAX_LINE_LENGTH ? [nodes, el("span.quiet", " … (cut)")] : nodes;
  };
});

function endsInComment(text, startsInComment) {
  const [opening, closing] = [text.lastIndexOf("/*"), text.lastIndexOf("*/")];
  if (opening < 0 && closing < 0) return startsInComment;
  // Only a line that seems to leave one open needs a closer look, as that may be in a string.
  return opening > closing && tokens(text.slice(0, MAX_LINE_LENGTH), startsInComment).unclosed;
}

/** Splits a line into pairs of a class, which may be null, and text. */
function tokens(line, startsInComment) {
  const opening = startsInComment ? "/*" : "";
  const text = opening + line;
  const pieces = [];
  let [done, unclosed] = [opening.length, false];
  for (const { 0: token, index, groups } of text.matchAll(TOKEN)) {
    const kind = groups.word ? KEYWORDS.has(token) && "keyword" : Object.keys(groups).find((name) => groups[name]);
    if (!kind) continue;
    pieces.push([null, text.slice(done, index)], [kind, text.slice(Math.max(index, done), index + token.length)]);
    done = index + token.length;
    unclosed = groups.unclosed !== undefined;
  }
  return { pieces: [...pieces, [null, text.slice(done)]], unclosed };
}
