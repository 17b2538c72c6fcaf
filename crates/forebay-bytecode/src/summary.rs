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
    /// Into the interpreter's own table, which from 3.15 on has `None` and its like.
    Common(usize),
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

impl Summary {
    pub fn expr(&self, id: ExprId) -> &Expr {
        self.exprs.get(id.0).unwrap_or(&Expr::Unknown)
    }
}
