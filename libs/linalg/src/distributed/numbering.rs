//! The translation between global and local indices.

use std::collections::HashMap;
use std::ops::Range;

/// Gives ghosts their local indices in the order in which they are first met.
pub struct Numbering {
    first: u32,
    own: u32,
    /// The global index of each ghost.
    pub ghosts: Vec<u32>,
    locals: HashMap<u32, u32>,
}

impl Numbering {
    pub fn new(own: Range<usize>) -> Self {
        Numbering {
            first: own.start as u32,
            own: own.len() as u32,
            ghosts: Vec::new(),
            locals: HashMap::new(),
        }
    }

    /// The number of local indices so far.
    pub fn width(&self) -> usize {
        self.own as usize + self.ghosts.len()
    }

    #[inline(always)]
    pub fn local(&mut self, global: u32) -> u32 {
        let local = global.wrapping_sub(self.first);
        if local < self.own { local } else { self.ghost(global) }
    }

    #[inline(never)]
    fn ghost(&mut self, global: u32) -> u32 {
        *self.locals.entry(global).or_insert_with(|| {
            self.ghosts.push(global);
            self.own + self.ghosts.len() as u32 - 1
        })
    }

    #[inline(always)]
    pub fn global(&self, local: u32) -> u32 {
        local.checked_sub(self.own).map_or(self.first + local, |ghost| self.ghosts[ghost as usize])
    }
}
