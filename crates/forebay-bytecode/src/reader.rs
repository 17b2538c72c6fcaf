//! One pass over the instructions, with expressions on the stack in place of values.
//!
//! A forward jump leaves its state at its target, where the two paths merge. Backward jumps are not
//! followed, so a loop's body is read as if it ran once. An exception handler begins with an empty
//! stack, and whatever is popped from an empty stack is unknown.

use std::collections::BTreeMap;

use crate::opcodes::{Jump, Op};
use crate::{Action, Collection, Effect, Expr, ExprId, Layout, Opcodes, Summary};

const UNKNOWN: ExprId = ExprId(0);
/// The empty slot that CPython keeps beside a callee.
const NULL: ExprId = ExprId(1);
/// From 3.11 on, an instruction is followed by room for its cache, which reads as this opcode.
const CACHE: u8 = 0;
/// BINARY_OP's argument for `a[b]`, from 3.14 on.
const SUBSCRIPT: usize = 26;
/// And those for `+=` and its like.
const IN_PLACE: std::ops::Range<usize> = 13..SUBSCRIPT;
/// No compiler makes a deeper stack or more variables.
const MOST_SLOTS: usize = 1 << 16;

#[derive(Clone, Default)]
struct State {
    stack: Vec<ExprId>,
    /// `None` for one that has not been assigned.
    variables: Vec<Option<ExprId>>,
}

struct Reader {
    summary: Summary,
    state: State,
    minor_version: u8,
    offset: usize,
    keywords: Option<ExprId>,
}

/// `stack_effect` takes an opcode, its argument and whether it jumps, as `dis.stack_effect` does.
pub fn read(
    code: &[u8],
    layout: Layout,
    opcodes: &Opcodes,
    mut stack_effect: impl FnMut(u8, usize, bool) -> isize,
) -> Summary {
    let mut reader = Reader {
        summary: Summary { effects: Vec::new(), exprs: vec![Expr::Unknown; 2], layout },
        state: State::default(),
        minor_version: opcodes.minor_version,
        offset: 0,
        keywords: None,
    };
    let mut ahead = BTreeMap::<usize, State>::new();
    let (mut extension, mut is_reachable) = (0_usize, true);
    let mut instructions = (0..).step_by(2).zip(code.as_chunks().0).peekable();
    while let Some((offset, &[opcode, low_byte])) = instructions.next() {
        while instructions.next_if(|(_, [opcode, _])| *opcode == CACHE).is_some() {}
        if let Some(arriving) = ahead.remove(&offset) {
            let present = std::mem::take(&mut reader.state);
            reader.state = if is_reachable { reader.merge(present, arriving) } else { arriving };
        }
        let argument = std::mem::take(&mut extension) | usize::from(low_byte);
        let (op, jump) = opcodes.get(opcode);
        (reader.offset, is_reachable) = (offset, !matches!(op, Op::Jump | Op::Return | Op::Leave));
        if op == Op::ExtendedArg {
            extension = (argument & 0xff_ffff) << 8;
            continue;
        }
        let next = instructions.peek().map_or(code.len(), |(offset, _)| *offset);
        let target = jump.map(|jump| 2 * argument + if jump == Jump::Forward { next } else { 0 });
        if let Some(target) = target.filter(|target| *target > offset) {
            let mut state = reader.state.clone();
            state.resize(stack_effect(opcode, argument, true));
            if let Some(earlier) = ahead.remove(&target) {
                state = reader.merge(earlier, state);
            }
            ahead.insert(target, state);
        }
        if op == Op::Test {
            let (condition, end) = (reader.peek(1), target.unwrap_or(offset));
            reader.note(Action::Test { condition, end });
        }
        reader.step(op, argument, || stack_effect(opcode, argument, false));
        if !is_reachable {
            reader.state.stack.clear();
        }
    }
    reader.summary
}

impl State {
    fn resize(&mut self, change: isize) {
        self.stack.resize(self.stack.len().saturating_add_signed(change).min(MOST_SLOTS), UNKNOWN);
    }
}

impl Reader {
    fn step(&mut self, op: Op, argument: usize, mut stack_effect: impl FnMut() -> isize) {
        let mut popped_for_one = || usize::try_from(1 - stack_effect()).unwrap_or(0);
        match op {
            Op::Nothing | Op::ExtendedArg | Op::Jump | Op::Leave => {}
            Op::Other | Op::Test => self.state.resize(stack_effect()),
            Op::Null => self.state.stack.push(NULL),
            Op::Const => self.push(Expr::Const(argument)),
            Op::SmallInt => self.push(Expr::Int(argument)),
            Op::CommonConst => self.push(Expr::Common(argument)),

            Op::LoadLocal => self.load(argument),
            Op::StoreLocal => self.store(argument),
            Op::LoadTwoLocals => {
                [argument >> 4, argument & 15].into_iter().for_each(|it| self.load(it))
            }
            Op::StoreTwoLocals => {
                [argument >> 4, argument & 15].into_iter().for_each(|it| self.store(it))
            }
            Op::StoreAndLoadLocal => {
                self.store(argument >> 4);
                self.load(argument & 15);
            }
            Op::LoadCell => self.load(self.cell(argument)),
            Op::StoreCell => {
                let (index, value) = (self.cell(argument), self.pop());
                self.set(Expr::Variable(index), Some(value));
                if index < self.summary.layout.first_free {
                    self.state.stack.push(value);
                    self.store(index);
                }
            }
            Op::LoadName => self.push(Expr::Global(argument)),
            Op::LoadGlobal if self.minor_version < 11 => self.push(Expr::Global(argument)),
            Op::LoadGlobal if self.minor_version < 13 => {
                // The empty slot lies below, where an attribute of the global may yet be the callee.
                self.state.stack.extend((argument & 1 == 1).then_some(NULL));
                self.push(Expr::Global(argument >> 1));
            }
            Op::LoadGlobal => self.push_callee(Expr::Global(argument >> 1), argument),
            Op::StoreGlobal => {
                let value = self.pop();
                self.set(Expr::Global(argument), Some(value));
            }

            Op::LoadAttr | Op::LoadMethod => {
                let holder = self.pop();
                match op {
                    Op::LoadMethod => self.push_callee(Expr::Attr(holder, argument), 1),
                    _ if self.minor_version < 12 => self.push(Expr::Attr(holder, argument)),
                    _ => self.push_callee(Expr::Attr(holder, argument >> 1), argument),
                }
            }
            Op::LoadSuperAttr => {
                self.state.resize(-3);
                self.push_callee(Expr::Attr(UNKNOWN, argument >> 2), argument);
            }
            Op::StoreAttr | Op::DeleteAttr => {
                let place = Expr::Attr(self.pop(), argument);
                let value = (op == Op::StoreAttr).then(|| self.pop());
                self.set(place, value);
            }
            Op::Binary if self.minor_version >= 14 && argument == SUBSCRIPT => {
                self.access_item(Op::LoadItem)
            }
            Op::LoadItem | Op::StoreItem | Op::DeleteItem => self.access_item(op),
            Op::LoadSlice | Op::StoreSlice => {
                let bounds = self.pop_many(2);
                self.push(Expr::Built(Collection::Slice, bounds));
                self.access_item(if op == Op::LoadSlice { Op::LoadItem } else { Op::StoreItem });
            }

            Op::Mix | Op::Binary | Op::InPlace => {
                if op == Op::InPlace || (op == Op::Binary && IN_PLACE.contains(&argument)) {
                    let whole = self.add(Expr::Built(Collection::Slice, Vec::new()));
                    self.set(Expr::Item(self.peek(2), whole), Some(self.peek(1)));
                }
                let parts = self.pop_many(popped_for_one());
                self.push(Expr::Mixed(parts));
            }
            Op::Build(collection) => {
                let parts = self.pop_many(popped_for_one());
                self.push(Expr::Built(collection, parts));
            }
            Op::AddOne | Op::AddPair | Op::AddAll => self.add_to_collection(op, argument),
            Op::Unpack => {
                let sequence = self.pop();
                for index in (0..argument.min(MOST_SLOTS)).rev() {
                    let key = self.add(Expr::Int(index));
                    self.push(Expr::Item(sequence, key));
                }
            }
            Op::Iterate => {
                // Later versions keep an index above the iterator.
                let mut slots = self.state.stack.iter().rev().take(2).copied();
                let iterator = slots.find(|slot| *slot != UNKNOWN).unwrap_or(UNKNOWN);
                self.push(Expr::Item(iterator, UNKNOWN));
            }

            Op::KeywordNames => self.keywords = Some(self.add(Expr::Const(argument))),
            Op::Call if self.minor_version == 11 => self.call(op, argument + 2),
            Op::Call | Op::CallWithKeywords | Op::CallSpread => self.call(op, popped_for_one()),
            Op::MakeFunction => {
                // 3.10 puts the function's name above its code.
                let code = self.peek(if self.minor_version < 11 { 2 } else { 1 });
                self.pop_many(popped_for_one());
                self.state.stack.push(code);
            }
            Op::SetFunctionAttribute => {
                let function = self.pop();
                self.pop();
                self.state.stack.push(function);
            }
            Op::Import => {
                let (names, level) = (self.pop(), self.pop());
                // From 3.15 on, two bits say whether the import is lazy.
                let name = if self.minor_version < 15 { argument } else { argument >> 2 };
                self.evaluate(Expr::Import { name, level, names });
            }
            Op::ImportFrom => self.push(Expr::Attr(self.peek(1), argument)),

            Op::Copy => self.state.stack.push(self.peek(argument)),
            Op::CopyTop => self.state.stack.push(self.peek(1)),
            Op::CopyTwo => self.state.stack.extend([self.peek(2), self.peek(1)]),
            Op::Swap => self.rearrange(argument, |slots| slots.swap(0, slots.len() - 1)),
            Op::Rotate(count) => {
                self.rearrange(count.unwrap_or(argument), |slots| slots.rotate_right(1))
            }
            Op::Yield | Op::Return => {
                let value = self.pop();
                self.note(Action::Return(value));
                self.state.stack.push(UNKNOWN);
            }
        }
    }

    fn access_item(&mut self, op: Op) {
        let (key, holder) = (self.pop(), self.pop());
        if op == Op::LoadItem {
            return self.push(Expr::Item(holder, key));
        }
        let value = (op == Op::StoreItem).then(|| self.pop());
        self.set(Expr::Item(holder, key), value);
    }

    /// In place, since the state that was left for the end of the loop has the collection too.
    fn add_to_collection(&mut self, op: Op, depth: usize) {
        let mut added = self.pop_many(if op == Op::AddPair { 2 } else { 1 });
        if op == Op::AddAll {
            added = added.into_iter().map(|all| self.add(Expr::Item(all, UNKNOWN))).collect();
        }
        let collection = self.peek(depth);
        if let Some(Expr::Built(_, parts)) = self.summary.exprs.get_mut(collection.0) {
            parts.extend(added);
        }
    }

    fn call(&mut self, op: Op, popped: usize) {
        let mut arguments = self.pop_many(popped);
        let keywords =
            if op == Op::CallWithKeywords { arguments.pop() } else { self.keywords.take() };
        arguments.retain(|slot| *slot != NULL);
        let callee = if arguments.is_empty() { UNKNOWN } else { arguments.remove(0) };
        if op == Op::CallSpread {
            arguments = vec![self.add(Expr::Mixed(arguments))];
        }
        self.evaluate(Expr::Call { callee, arguments, keywords });
    }

    /// Before 3.11, cells are numbered apart from locals.
    fn cell(&self, argument: usize) -> usize {
        argument + if self.minor_version < 11 { self.summary.layout.locals } else { 0 }
    }

    fn load(&mut self, index: usize) {
        match self.state.variables.get(index) {
            Some(Some(value)) => self.state.stack.push(*value),
            _ => self.push(Expr::Variable(index)),
        }
    }

    fn store(&mut self, index: usize) {
        let value = self.pop();
        if self.state.variables.len() <= index && index < MOST_SLOTS {
            self.state.variables.resize(index + 1, None);
        }
        if let Some(variable) = self.state.variables.get_mut(index) {
            *variable = Some(value);
        }
    }

    /// Stacks are matched from their tops, as a handler's lacks its bottom.
    fn merge(&mut self, mut one: State, mut other: State) -> State {
        if one.stack.len() < other.stack.len() {
            std::mem::swap(&mut one.stack, &mut other.stack);
        }
        for (slot, alternative) in one.stack.iter_mut().rev().zip(other.stack.iter().rev()) {
            *slot = self.either(*slot, *alternative);
        }
        let count = one.variables.len().max(other.variables.len());
        one.variables.resize(count, None);
        other.variables.resize(count, None);
        for (index, (slot, alternative)) in
            one.variables.iter_mut().zip(other.variables).enumerate()
        {
            if *slot != alternative {
                let [first, second] = [*slot, alternative]
                    .map(|value| value.unwrap_or_else(|| self.add(Expr::Variable(index))));
                *slot = Some(self.either(first, second));
            }
        }
        one
    }

    fn either(&mut self, one: ExprId, other: ExprId) -> ExprId {
        let includes = |whole, part| {
            whole == part
                || matches!(self.summary.expr(whole), Expr::Either(a, b) if *a == part || *b == part)
        };
        match (includes(one, other), includes(other, one)) {
            (true, _) => one,
            (_, true) => other,
            _ => self.add(Expr::Either(one, other)),
        }
    }

    fn rearrange(&mut self, count: usize, change: impl FnOnce(&mut [ExprId])) {
        let mut slots = self.pop_many(count.max(1));
        change(&mut slots);
        self.state.stack.extend(slots);
    }

    fn set(&mut self, place: Expr, value: Option<ExprId>) {
        let place = self.add(place);
        self.note(Action::Set { place, value });
    }

    fn evaluate(&mut self, expr: Expr) {
        self.push(expr);
        self.note(Action::Evaluate(self.peek(1)));
    }

    fn note(&mut self, action: Action) {
        self.summary.effects.push(Effect { offset: self.offset, action });
    }

    fn add(&mut self, expr: Expr) -> ExprId {
        self.summary.exprs.push(expr);
        ExprId(self.summary.exprs.len() - 1)
    }

    fn push(&mut self, expr: Expr) {
        let id = self.add(expr);
        self.state.stack.push(id);
    }

    /// The lowest bit of `flags` says whether it is about to be called.
    fn push_callee(&mut self, expr: Expr, flags: usize) {
        self.push(expr);
        if flags & 1 == 1 {
            self.state.stack.push(NULL);
        }
    }

    /// The top is at depth 1.
    fn peek(&self, depth: usize) -> ExprId {
        self.state.stack.iter().rev().nth(depth.saturating_sub(1)).copied().unwrap_or(UNKNOWN)
    }

    fn pop(&mut self) -> ExprId {
        self.state.stack.pop().unwrap_or(UNKNOWN)
    }

    /// The lowest comes first.
    fn pop_many(&mut self, count: usize) -> Vec<ExprId> {
        let mut slots: Vec<_> = (0..count.min(MOST_SLOTS)).map(|_| self.pop()).collect();
        slots.reverse();
        slots
    }
}
