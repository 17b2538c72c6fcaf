//! Picks out the effects that may change what outlives a call.
//!
//! Nearly all cannot, which shows from names alone. The rest are judged with the live objects.

use std::cell::Cell;

use crate::{Action, Collection, Effect, Expr, ExprId, Summary};

/// How many expressions are looked at for one effect. Beyond that, it may reach anything.
const MOST_VISITED: usize = 256;

/// What a name may stand for, anywhere in the app. `forebay._audit.expressions` has the same bits.
#[derive(Clone, Copy, Default)]
pub struct Roles(pub u8);

impl Roles {
    /// A function or an object, any call of or through which matters.
    const NOTABLE: u8 = 1;
    /// A method whose call matters.
    const METHOD: u8 = 2;
    /// A module's data.
    const HOLDER: u8 = 4;
    /// The same, whose parts or results may be data too.
    const NESTED: u8 = 8;
    /// An attribute that may be data, whatever has it.
    const MEMBER: u8 = 16;
    /// One of the app's own functions or classes.
    pub const OWN: u8 = 32;
    /// A function whose result may have its arguments' elements.
    const PASSING: u8 = 64;
    /// A proxy for something of the present request.
    const TRANSIENT: u8 = 128;

    fn has(self, bits: u8) -> bool {
        self.0 & bits != 0
    }
}

/// For one code object. Each takes an index.
pub trait Names {
    fn of_name(&self, name: usize) -> Roles;
    fn of_constant(&self, constant: usize) -> Roles;
    /// Whether a parameter or a free variable may outlive the call.
    fn is_lasting(&self, variable: usize) -> bool;
}

/// What an expression may be, at most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    Transient,
    /// It lasts, and is not known for data: a module, a class or a client.
    Outside,
    /// Data that holds only constants.
    Flat,
    Nested,
}

pub struct Sieve<'a, N> {
    summary: &'a Summary,
    names: &'a N,
    budget: Cell<usize>,
}

impl<'a, N: Names> Sieve<'a, N> {
    pub fn new(summary: &'a Summary, names: &'a N) -> Self {
        Self { summary, names, budget: Cell::new(0) }
    }

    pub fn keeps(&self, effect: Effect) -> bool {
        self.budget.set(MOST_VISITED);
        match effect.action {
            Action::Set { place, value } => match *self.summary.expr(place) {
                // Data that is put on a request is found there by other functions.
                Expr::Attr(holder, _) => {
                    self.reach(holder) >= Reach::Outside
                        || value.is_some_and(|value| self.reach(value) >= Reach::Flat)
                }
                Expr::Item(holder, _) => self.reach(holder) >= Reach::Outside,
                Expr::Variable(index) => {
                    index >= self.summary.layout.first_free && self.names.is_lasting(index)
                }
                _ => true,
            },
            Action::Evaluate(id) => match self.summary.expr(id) {
                Expr::Call { callee, arguments, .. } => {
                    self.is_notable(*callee) || self.hands_over_data(*callee, arguments)
                }
                _ => true,
            },
            Action::Return(id) => self.reach(id) >= Reach::Flat,
            Action::Test { .. } => false,
        }
    }

    /// Whether it leaves data in a cell, where the functions defined in this one can reach it.
    pub fn shares_data(&self, effect: Effect) -> bool {
        self.budget.set(MOST_VISITED);
        let Action::Set { place, value: Some(value) } = effect.action else { return false };
        matches!(self.summary.expr(place), Expr::Variable(_)) && self.reach(value) >= Reach::Outside
    }

    fn is_notable(&self, callee: ExprId) -> bool {
        match *self.summary.expr(callee) {
            Expr::Attr(holder, name) if self.names.of_name(name).has(Roles::METHOD) => {
                self.reach(holder) >= Reach::Outside
            }
            Expr::Variable(index) => self.names.is_lasting(index),
            Expr::Attr(holder, _) if self.roles(holder).has(Roles::NOTABLE) => true,
            _ => self.roles(callee).has(Roles::NOTABLE) && self.reach(callee) >= Reach::Outside,
        }
    }

    /// To the app's own code, at once or by way of a function that is handed over with it.
    fn hands_over_data(&self, callee: ExprId, arguments: &[ExprId]) -> bool {
        let is_telling = |id: &ExprId| {
            self.may_be_own(*id) || self.roles(*id).has(Roles::METHOD | Roles::NOTABLE)
        };
        (self.may_be_own(callee) || arguments.iter().any(is_telling))
            && arguments.iter().any(|id| self.reach(*id) >= Reach::Flat)
    }

    fn may_be_own(&self, id: ExprId) -> bool {
        match *self.summary.expr(id) {
            Expr::Variable(index) => index >= self.summary.layout.first_free,
            Expr::Const(index) => self.names.of_constant(index).has(Roles::OWN),
            Expr::Either(..) => true,
            _ => self.roles(id).has(Roles::OWN),
        }
    }

    /// Of the last name in a path.
    fn roles(&self, id: ExprId) -> Roles {
        match *self.summary.expr(id) {
            Expr::Global(name) | Expr::Attr(_, name) => self.names.of_name(name),
            _ => Roles::default(),
        }
    }

    fn reach(&self, id: ExprId) -> Reach {
        let Some(left) = self.budget.get().checked_sub(1) else { return Reach::Nested };
        self.budget.set(left);
        let roles = self.roles(id);
        let by_name = match roles {
            _ if roles.has(Roles::NESTED) => Reach::Nested,
            _ if roles.has(Roles::HOLDER) => Reach::Flat,
            _ if roles.has(Roles::TRANSIENT) => Reach::Transient,
            _ => Reach::Outside,
        };
        let nested_if = |is_so| if is_so { Reach::Nested } else { Reach::Transient };
        match self.summary.expr(id) {
            Expr::Global(_) | Expr::Import { .. } => by_name,
            Expr::Variable(index) => nested_if(self.names.is_lasting(*index)),
            Expr::Attr(..) if roles.has(Roles::MEMBER) => Reach::Nested,
            Expr::Attr(holder, _) => match self.reach(*holder) {
                Reach::Outside => by_name,
                reach => reach,
            },
            Expr::Item(holder, key) => match (self.reach(*holder), self.summary.expr(*key)) {
                (Reach::Flat, _) => Reach::Transient,
                (Reach::Transient, Expr::Const(key)) => {
                    nested_if(self.names.of_constant(*key).has(Roles::MEMBER))
                }
                (reach, _) => reach,
            },
            Expr::Call { callee, arguments, .. } => {
                let passes_on = self.may_be_own(*callee) || self.roles(*callee).has(Roles::PASSING);
                let least = if self.may_be_own(*callee) { Reach::Flat } else { Reach::Nested };
                nested_if(
                    self.reach(*callee) == Reach::Nested
                        || (passes_on && arguments.iter().any(|id| self.reach(*id) >= least)),
                )
            }
            Expr::Either(one, other) => self.reach(*one).max(self.reach(*other)),
            Expr::Built(Collection::List | Collection::Tuple, parts) => {
                let mut parts =
                    parts.iter().filter(|id| !matches!(self.summary.expr(**id), Expr::Const(_)));
                nested_if(parts.any(|id| self.reach(*id) >= Reach::Flat))
            }
            _ => Reach::Transient,
        }
    }
}
