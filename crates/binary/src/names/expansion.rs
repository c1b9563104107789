//! Tells whether one of Microsoft's names is safe to demangle.
//!
//! `msvc_demangler` recurses without a limit and copies what each back-reference stands for, so a hundred letters can
//! fill the memory. This walks a name by the same grammar and only adds up sizes. It knows the names of functions and
//! variables, not those of strings and type information.

use std::mem;

/// How long one of Microsoft's names may be with its back-references spelled out.
const LONGEST_EXPANSION: usize = 64 << 10;
/// How deeply its types and templates may nest.
const DEEPEST_NESTING: usize = 64;

/// The letters for `const` and `volatile`.
const QUALIFIERS: &str = "ABCDQRST";

pub fn is_bounded(name: &str) -> bool {
    name.len() <= LONGEST_EXPANSION && Walk { name: name.as_bytes(), ..Walk::default() }.symbol().is_some()
}

#[derive(Clone, Copy, Default)]
struct Extent {
    letters: usize,
    depth: usize,
}

/// What digits can refer to. The demangler drops repeats, which only a full parse can tell, so each item has a key:
/// items with different keys are sure to differ.
#[derive(Default)]
struct Memory<'a> {
    keys: Vec<&'a [u8]>,
    /// For each digit, the most that it can stand for.
    extents: [Extent; 10],
    count: usize,
}

impl<'a> Memory<'a> {
    fn add(&mut self, key: &'a [u8], item: Extent) {
        for extent in self.extents.iter_mut().take(self.count + 1).skip(self.keys.len()) {
            *extent = Extent { letters: extent.letters.max(item.letters), depth: extent.depth.max(item.depth) };
        }
        self.count += 1;
        if self.keys.len() < self.extents.len() && !self.keys.contains(&key) {
            self.keys.push(key);
        }
    }
}

#[derive(Default)]
struct Walk<'a> {
    name: &'a [u8],
    position: usize,
    /// The letters that back-references have added.
    repeated: usize,
    depth: usize,
    deepest: usize,
    names: Memory<'a>,
    types: Memory<'a>,
}

impl<'a> Walk<'a> {
    fn symbol(&mut self) -> Option<()> {
        self.expect("?")?;
        // The type that an operator converts to is also its name.
        let is_conversion = self.is_at("?B");
        let whole = self.nested(|walk| {
            if walk.eat("$") {
                return (!walk.is_at("TSS")).then(|| walk.template())?;
            }
            if walk.eat("?@") {
                // The hash of a name that was too long.
                return walk.word().map(|hash| walk.position += hash.len());
            }
            walk.qualified_name(false)?;
            match walk.next() {
                None | Some(b'9') => Some(()),
                Some(b'0'..=b'4') => walk.data_type().map(|()| walk.skip_storage_class()),
                Some(b'$') => walk.expect("B").and(walk.number()).and(walk.expect("A")).and(walk.next()).map(drop),
                Some(b'Y') => walk.signature(),
                Some(class) => {
                    walk.adjustment(class)?;
                    if !b"CDKLST".contains(&class) {
                        walk.skip_qualifiers();
                    }
                    walk.signature()
                }
            }
        })?;
        if is_conversion { self.repeat(whole) } else { Some(()) }
    }

    /// The name of a function template is not remembered, as that of a class is.
    fn qualified_name(&mut self, is_class: bool) -> Option<()> {
        // A constructor or destructor repeats its class.
        let repeats = self.is_at("?0") || self.is_at("?1");
        let whole = self.nested(|walk| {
            walk.unqualified_name(is_class)?;
            while !walk.eat("@") {
                walk.scope()?;
            }
            Some(())
        })?;
        if repeats { self.repeat(whole) } else { Some(()) }
    }

    fn unqualified_name(&mut self, remembers_template: bool) -> Option<()> {
        if let Some(digit) = self.digit() {
            self.repeat(self.names.extents[digit])
        } else if self.is_at("?$") {
            let key = if self.is_at("?$?") { b"?$?" } else { self.word()? };
            let extent = self.nested(|walk| walk.expect("?$").and_then(|()| walk.template()))?;
            if remembers_template {
                self.names.add(key, extent);
            }
            Some(())
        } else if self.eat("?") {
            // An operator, unless it is a guard, a string or type information.
            let is_data = ["_B", "_C", "_R", "__J"].iter().any(|code| self.is_at(code));
            _ = self.eat("__") || self.eat("_");
            self.next().filter(|_| !is_data).map(drop)
        } else {
            self.identifier()
        }
    }

    fn scope(&mut self) -> Option<()> {
        if self.is_at("??") {
            self.expect("?").and_then(|()| self.symbol())
        } else if self.is_at("?$") || !self.is_at("?") {
            self.unqualified_name(true)
        } else if self.eat("?A@") {
            Some(())
        } else if self.is_at("?A") {
            self.identifier()
        } else if self.is_at("?Q") {
            self.identifier().and_then(|()| self.expect("@"))
        } else {
            self.expect("?").and(self.number()).map(drop)
        }
    }

    fn identifier(&mut self) -> Option<()> {
        let word = self.word()?;
        self.position += word.len();
        self.names.add(word, Extent { letters: word.len(), depth: 0 });
        Some(())
    }

    /// Each template has back-references of its own.
    fn template(&mut self) -> Option<()> {
        let outer = (mem::take(&mut self.names), mem::take(&mut self.types));
        self.unqualified_name(true)?;
        self.type_list()?;
        (self.names, self.types) = outer;
        Some(())
    }

    fn type_list(&mut self) -> Option<()> {
        while !(self.eat("@") || self.eat("Z") || self.rest().is_empty()) {
            let start = self.position;
            let extent = self.nested(Walk::bare_type)?;
            if self.position > start + 1 {
                self.types.add(b"", extent);
            }
        }
        Some(())
    }

    /// From the calling convention on.
    fn signature(&mut self) -> Option<()> {
        self.next()?;
        if self.eat("?") {
            self.skip_storage_class();
        }
        if !self.eat("@") {
            self.data_type()?;
        }
        if !self.eat("X") {
            self.type_list()?;
        }
        self.expect("Z")
    }

    fn data_type(&mut self) -> Option<()> {
        self.nested(Walk::bare_type).map(drop)
    }

    fn bare_type(&mut self) -> Option<()> {
        if self.eat_any(&["A6", "P6", "$$A6"]) {
            return self.signature();
        } else if self.eat("$$A8@@") {
            self.skip_qualifiers();
            return self.signature();
        } else if self.eat("P8") {
            self.qualified_name(false)?;
            self.skip_each(&["E", QUALIFIERS]);
            return self.signature();
        } else if self.eat_any(&["$1?", "$H?", "$I?", "$J?"]) {
            self.qualified_name(false)?;
            self.eat("E");
            self.next().and_then(|class| self.adjustment(class))?;
            return self.signature();
        } else if self.eat_any(&["$0", "$D"]) {
            return self.number().map(drop);
        } else if self.eat_any(&["$S", "$$V", "$$Z", "$$$V", "$$T"]) {
            return Some(());
        } else if self.eat("$$BY") {
            return self.array();
        } else if self.eat("$$Q") {
            return self.pointee();
        } else if self.eat("$$Y") {
            return self.qualified_name(false);
        } else if self.eat("W4") {
            return self.qualified_name(true);
        } else if self.eat("$$C") {
            self.skip_each(&[QUALIFIERS]);
        }
        match self.next()? {
            digit @ b'0'..=b'9' => self.repeat(self.types.extents[usize::from(digit - b'0')]),
            b'?' => self.number().map(drop),
            b'T' | b'U' | b'V' => self.qualified_name(true),
            b'A' | b'B' | b'P' | b'Q' | b'R' | b'S' => self.pointee(),
            b'Y' => self.array(),
            b'_' => self.next().map(drop),
            b'C'..=b'O' | b'X' => Some(()),
            _ => None,
        }
    }

    fn pointee(&mut self) -> Option<()> {
        self.eat("E");
        self.skip_storage_class();
        self.data_type()
    }

    fn array(&mut self) -> Option<()> {
        let dimensions = self.number()?;
        self.elements(dimensions)
    }

    fn elements(&mut self, dimensions: usize) -> Option<()> {
        if dimensions > 0 {
            return self.nested(|walk| walk.number().and_then(|_| walk.elements(dimensions - 1))).map(drop);
        }
        if self.eat("$$C") {
            self.next()?;
        }
        self.data_type()
    }

    /// Some classes of function are thunks, which move `this`.
    fn adjustment(&mut self, class: u8) -> Option<()> {
        if b"GHOPWX".contains(&class) { self.number().map(drop) } else { class.is_ascii_uppercase().then_some(()) }
    }

    /// In the 32 bits that the demangler keeps.
    fn number(&mut self) -> Option<usize> {
        let is_negative = self.eat("?");
        let value = match self.digit() {
            Some(digit) => digit as u32 + 1,
            None => {
                let digits = self.word()?.strip_suffix(b"@")?;
                self.position += digits.len() + 1;
                digits.iter().fold(0, |value: u32, digit| value << 4 | u32::from(digit.wrapping_sub(b'A') & 15))
            }
        };
        Some(if is_negative { value.wrapping_neg() } else { value } as usize)
    }

    fn skip_qualifiers(&mut self) {
        self.skip_each(&["E", "I", "F", "GH", QUALIFIERS]);
    }

    fn skip_storage_class(&mut self) {
        self.skip_each(&["ABCDEFGHQRST"]);
    }

    /// Walks a part one level further in, and measures it.
    fn nested(&mut self, part: impl FnOnce(&mut Self) -> Option<()>) -> Option<Extent> {
        let (start, depth) = (self.position + self.repeated, self.depth);
        let outer_deepest = mem::replace(&mut self.deepest, depth + 1);
        self.depth += 1;
        (self.depth <= DEEPEST_NESTING).then(|| part(self))??;
        let extent = Extent { letters: self.position + self.repeated - start, depth: self.deepest - depth };
        (self.depth, self.deepest) = (depth, self.deepest.max(outer_deepest));
        Some(extent)
    }

    fn repeat(&mut self, extent: Extent) -> Option<()> {
        self.repeated += extent.letters;
        self.deepest = self.deepest.max(self.depth + extent.depth);
        (self.name.len() + self.repeated <= LONGEST_EXPANSION && self.deepest <= DEEPEST_NESTING).then_some(())
    }

    fn rest(&self) -> &'a [u8] {
        &self.name[self.position..]
    }

    /// What comes next, through its `@`.
    fn word(&self) -> Option<&'a [u8]> {
        Some(&self.rest()[..=memchr::memchr(b'@', self.rest())?])
    }

    fn next(&mut self) -> Option<u8> {
        self.rest().first().copied().inspect(|_| self.position += 1)
    }

    fn digit(&mut self) -> Option<usize> {
        self.rest().first().filter(|letter| letter.is_ascii_digit())?;
        self.next().map(|digit| usize::from(digit - b'0'))
    }

    fn is_at(&self, text: &str) -> bool {
        self.rest().starts_with(text.as_bytes())
    }

    fn eat(&mut self, text: &str) -> bool {
        self.is_at(text).then(|| self.position += text.len()).is_some()
    }

    fn eat_any(&mut self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.eat(text))
    }

    fn expect(&mut self, text: &str) -> Option<()> {
        self.eat(text).then_some(())
    }

    /// Skips at most one letter of each set, in turn.
    fn skip_each(&mut self, sets: &[&str]) {
        for set in sets {
            self.position += usize::from(self.rest().first().is_some_and(|letter| set.as_bytes().contains(letter)));
        }
    }
}
