//! What each opcode of CPython 3.10 and later means to the reader.

use crate::Collection;

/// As the interpreter's `opcode` module describes it.
pub struct Opcode {
    pub name: String,
    pub is_relative_jump: bool,
    pub is_absolute_jump: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Op {
    /// Only its effect on the depth of the stack matters.
    Other,
    Nothing,
    ExtendedArg,
    Null,
    Const,
    SmallInt,
    CommonConst,
    LoadLocal,
    LoadTwoLocals,
    StoreLocal,
    StoreTwoLocals,
    StoreAndLoadLocal,
    LoadCell,
    StoreCell,
    LoadGlobal,
    LoadName,
    StoreGlobal,
    LoadAttr,
    LoadMethod,
    LoadSuperAttr,
    StoreAttr,
    DeleteAttr,
    LoadItem,
    StoreItem,
    DeleteItem,
    LoadSlice,
    StoreSlice,
    Binary,
    /// As `+=`, which changes its left side if that is a container.
    InPlace,
    /// Makes one value from those that it pops.
    Mix,
    Build(Collection),
    AddOne,
    AddPair,
    AddAll,
    Unpack,
    Iterate,
    KeywordNames,
    Call,
    CallWithKeywords,
    CallSpread,
    MakeFunction,
    SetFunctionAttribute,
    Import,
    ImportFrom,
    Copy,
    CopyTop,
    CopyTwo,
    Swap,
    /// Of so many values, or of as many as its argument says.
    Rotate(Option<usize>),
    Test,
    Jump,
    Yield,
    Return,
    /// Control does not go on to the next instruction.
    Leave,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Jump {
    Forward,
    Absolute,
}

pub struct Opcodes {
    /// Of CPython 3.
    pub(crate) minor_version: u8,
    table: Vec<(Op, Option<Jump>)>,
}

impl Opcodes {
    /// `opcodes` is in the order of their numbers.
    pub fn new(minor_version: u8, opcodes: impl IntoIterator<Item = Opcode>) -> Self {
        let table = opcodes.into_iter().map(|opcode| {
            let jump = match opcode {
                Opcode { is_absolute_jump: true, .. } => Some(Jump::Absolute),
                Opcode { is_relative_jump: true, .. } if !opcode.name.contains("BACKWARD") => {
                    Some(Jump::Forward)
                }
                _ => None,
            };
            (classify(&opcode.name), jump)
        });
        Self { minor_version, table: table.collect() }
    }

    pub(crate) fn get(&self, opcode: u8) -> (Op, Option<Jump>) {
        self.table.get(usize::from(opcode)).copied().unwrap_or((Op::Other, None))
    }
}

fn classify(name: &str) -> Op {
    match name {
        // The call that follows a PRECALL pops its arguments.
        "PRECALL" | "NOP" | "RESUME" => Op::Nothing,
        "EXTENDED_ARG" => Op::ExtendedArg,
        "PUSH_NULL" => Op::Null,
        "LOAD_CONST" => Op::Const,
        "LOAD_SMALL_INT" => Op::SmallInt,
        "LOAD_COMMON_CONSTANT" => Op::CommonConst,
        "LOAD_FAST" | "LOAD_FAST_CHECK" | "LOAD_FAST_BORROW" | "LOAD_FAST_AND_CLEAR" => {
            Op::LoadLocal
        }
        "LOAD_FAST_LOAD_FAST" | "LOAD_FAST_BORROW_LOAD_FAST_BORROW" => Op::LoadTwoLocals,
        "STORE_FAST" => Op::StoreLocal,
        "STORE_FAST_STORE_FAST" => Op::StoreTwoLocals,
        "STORE_FAST_LOAD_FAST" => Op::StoreAndLoadLocal,
        "LOAD_DEREF" => Op::LoadCell,
        "STORE_DEREF" => Op::StoreCell,
        "LOAD_GLOBAL" => Op::LoadGlobal,
        "LOAD_NAME" => Op::LoadName,
        "STORE_GLOBAL" | "STORE_NAME" => Op::StoreGlobal,
        "LOAD_ATTR" => Op::LoadAttr,
        "LOAD_METHOD" => Op::LoadMethod,
        "LOAD_SUPER_ATTR" => Op::LoadSuperAttr,
        "STORE_ATTR" => Op::StoreAttr,
        "DELETE_ATTR" => Op::DeleteAttr,
        "BINARY_SUBSCR" => Op::LoadItem,
        "STORE_SUBSCR" => Op::StoreItem,
        "DELETE_SUBSCR" => Op::DeleteItem,
        "BINARY_SLICE" => Op::LoadSlice,
        "STORE_SLICE" => Op::StoreSlice,
        "BINARY_OP" => Op::Binary,
        "COMPARE_OP" | "IS_OP" | "CONTAINS_OP" | "BUILD_STRING" => Op::Mix,
        "BUILD_LIST" | "BUILD_SET" => Op::Build(Collection::List),
        "BUILD_TUPLE" => Op::Build(Collection::Tuple),
        "BUILD_MAP" | "BUILD_CONST_KEY_MAP" => Op::Build(Collection::Dict),
        "BUILD_SLICE" => Op::Build(Collection::Slice),
        "LIST_APPEND" | "SET_ADD" => Op::AddOne,
        "MAP_ADD" => Op::AddPair,
        "LIST_EXTEND" | "SET_UPDATE" | "DICT_UPDATE" | "DICT_MERGE" => Op::AddAll,
        "UNPACK_SEQUENCE" => Op::Unpack,
        "FOR_ITER" => Op::Iterate,
        "KW_NAMES" => Op::KeywordNames,
        "CALL" | "CALL_FUNCTION" | "CALL_METHOD" => Op::Call,
        "CALL_KW" | "CALL_FUNCTION_KW" => Op::CallWithKeywords,
        "CALL_FUNCTION_EX" => Op::CallSpread,
        "MAKE_FUNCTION" => Op::MakeFunction,
        "SET_FUNCTION_ATTRIBUTE" => Op::SetFunctionAttribute,
        "IMPORT_NAME" => Op::Import,
        "IMPORT_FROM" => Op::ImportFrom,
        "COPY" => Op::Copy,
        "DUP_TOP" => Op::CopyTop,
        "DUP_TOP_TWO" => Op::CopyTwo,
        "SWAP" => Op::Swap,
        "ROT_TWO" => Op::Rotate(Some(2)),
        "ROT_THREE" => Op::Rotate(Some(3)),
        "ROT_FOUR" => Op::Rotate(Some(4)),
        "ROT_N" => Op::Rotate(None),
        "JUMP_FORWARD" | "JUMP_ABSOLUTE" | "JUMP_BACKWARD" | "JUMP_BACKWARD_NO_INTERRUPT" => {
            Op::Jump
        }
        "YIELD_VALUE" => Op::Yield,
        "RETURN_VALUE" => Op::Return,
        "RETURN_CONST" | "RAISE_VARARGS" | "RERAISE" => Op::Leave,
        _ if name.contains("JUMP_") && name.contains("_IF_") => Op::Test,
        _ if name.starts_with("INPLACE_") => Op::InPlace,
        _ if ["BINARY_", "FORMAT_"].iter().any(|it| name.starts_with(it)) => Op::Mix,
        _ => Op::Other,
    }
}
