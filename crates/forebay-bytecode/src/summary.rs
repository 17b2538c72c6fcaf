//! What a function does, as expressions over its variables, globals and constants.

/// An index into a [`Summary`]'s expressions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExprId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Collection {
    /// Or a set.
    List,
    Tuple,
    Dict,
    Slice,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expr {
    Unknown,
    /// Into `co_consts`. A function that is being defined is its code.
    Const(usize),
    Int(usize),
    /// Into `co_names`.
    Global(usize),
    /// What a parameter or a free variable held when the function was called.
    Variable(usize),
    Attr(ExprId, usize),
    Item(ExprId, ExprId),
    /// `keywords` is the constant that names the last arguments.
    Call {
        callee: ExprId,
        arguments: Vec<ExprId>,
        keywords: Option<ExprId>,
    },
    Import {
        name: usize,
        level: ExprId,
        names: ExprId,
    },
    /// Which of them depends on the path taken.
    Either(ExprId, ExprId),
    Built(Collection, Vec<ExprId>),
    /// A new value that is computed from these.
    Mixed(Vec<ExprId>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// The place is a global, a variable, an attribute or an item. With no value, it is deleted.
    Set { place: ExprId, value: Option<ExprId> },
    /// A call or an import.
    Evaluate(ExprId),
    /// It guards the instructions up to that offset.
    Test { condition: ExprId, end: usize },
    /// Or a yield.
    Return(ExprId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Effect {
    pub offset: usize,
    pub action: Action,
}

/// A function's variables are numbered in this order: locals, cells, free variables.
#[derive(Clone, Copy, Debug, Default)]
pub struct Layout {
    pub locals: usize,
    pub first_free: usize,
}

/// Expressions share their parts, and may be nested to any depth.
#[derive(Debug)]
pub struct Summary {
    pub effects: Vec<Effect>,
    pub(crate) exprs: Vec<Expr>,
    pub(crate) layout: Layout,
}

/// How many expressions are looked at to find where one comes from. Beyond that, it may be anywhere.
const MOST_VISITED: usize = 64;

/// What an expression may be a part of.
#[derive(Clone, Copy, Default)]
struct Origin {
    /// A global, a free variable or an imported module.
    is_outside: bool,
    /// An attribute or an item of a parameter.
    is_within_parameter: bool,
    is_watched: bool,
}

impl Origin {
    fn is_far(self) -> bool {
        self.is_outside || self.is_within_parameter
    }
}

impl Summary {
    pub fn expr(&self, id: ExprId) -> &Expr {
        self.exprs.get(id.0).unwrap_or(&Expr::Unknown)
    }

    /// Whether the effect may change what outlives the call, if its parameters do not.
    ///
    /// Nearly all effects cannot, and need never become Python objects. A call counts if the path
    /// to its callee has a name that `is_callee`, or that to an argument one that `is_holder`.
    pub fn may_reach_outside(
        &self,
        effect: Effect,
        is_callee: &impl Fn(usize) -> bool,
        is_holder: &impl Fn(usize) -> bool,
    ) -> bool {
        let is_far = |id| self.origin(id, &|_| false).is_far();
        match effect.action {
            Action::Set { place, .. } => match *self.expr(place) {
                Expr::Attr(holder, _) | Expr::Item(holder, _) => is_far(holder),
                _ => is_far(place),
            },
            Action::Evaluate(id) => match self.expr(id) {
                Expr::Call { callee, arguments, .. } => {
                    let receiver = match *self.expr(*callee) {
                        Expr::Attr(receiver, _) => receiver,
                        _ => *callee,
                    };
                    let mut origins = arguments.iter().map(|id| self.origin(*id, is_holder));
                    (is_far(receiver) && self.origin(*callee, is_callee).is_watched)
                        || origins.any(|origin| origin.is_far() && origin.is_watched)
                }
                _ => true,
            },
            Action::Test { .. } | Action::Return(_) => false,
        }
    }

    fn origin(&self, id: ExprId, is_watched: &impl Fn(usize) -> bool) -> Origin {
        let mut origin = Origin::default();
        let mut pending = vec![(id, false)];
        for _ in 0..MOST_VISITED {
            let Some((id, is_within)) = pending.pop() else { return origin };
            match self.expr(id) {
                Expr::Global(name) => {
                    origin.is_outside = true;
                    origin.is_watched |= is_watched(*name);
                }
                Expr::Import { .. } => (origin.is_outside, origin.is_watched) = (true, true),
                Expr::Variable(index) if *index >= self.layout.first_free => {
                    (origin.is_outside, origin.is_watched) = (true, true);
                }
                Expr::Variable(_) if is_within => origin.is_within_parameter = true,
                Expr::Attr(holder, name) => {
                    origin.is_watched |= is_watched(*name);
                    pending.push((*holder, true));
                }
                Expr::Item(holder, _) => pending.push((*holder, true)),
                Expr::Call { callee, arguments, .. } => {
                    pending.push((*callee, is_within));
                    // Such as `next(...)`, `sorted(...)` and comprehensions, which pass elements on.
                    pending.extend(arguments.first().map(|first| (*first, is_within)));
                }
                Expr::Either(one, other) => {
                    pending.extend([(*one, is_within), (*other, is_within)])
                }
                Expr::Built(Collection::List | Collection::Tuple, parts) => {
                    pending.extend(parts.iter().map(|part| (*part, is_within)));
                }
                _ => {}
            }
        }
        Origin { is_outside: true, is_watched: true, ..origin }
    }
}
