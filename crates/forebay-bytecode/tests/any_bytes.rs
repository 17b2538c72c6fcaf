//! What real functions come out as is tested from Python, where there is a compiler.

use forebay_bytecode::{Layout, Names, Opcode, Opcodes, Roles, Sieve, read};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const NAMES: &str = "CACHE EXTENDED_ARG LOAD_FAST STORE_FAST STORE_FAST_LOAD_FAST LOAD_DEREF \
    STORE_DEREF LOAD_GLOBAL LOAD_ATTR STORE_ATTR STORE_SUBSCR STORE_SLICE BUILD_LIST LIST_APPEND \
    LIST_EXTEND UNPACK_SEQUENCE FOR_ITER CALL CALL_KW CALL_FUNCTION_EX MAKE_FUNCTION IMPORT_NAME \
    COPY SWAP ROT_N POP_JUMP_IF_FALSE JUMP_FORWARD RETURN_VALUE SOMETHING_NEW";

struct ByIndex;

impl Names for ByIndex {
    fn of_name(&self, name: usize) -> Roles {
        Roles(1 << (name % 8))
    }

    fn of_constant(&self, constant: usize) -> Roles {
        self.of_name(constant)
    }

    fn is_lasting(&self, variable: usize) -> bool {
        variable > 2
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_instructions_are_read_to_their_end(
        instructions in prop::collection::vec((0_u8..30, 0_u8..8), 0..200),
        minor_version in 10_u8..16,
    ) {
        let opcodes = NAMES.split_whitespace().map(|name| Opcode {
            name: name.into(),
            is_relative_jump: name.contains("JUMP") || name == "FOR_ITER",
            is_absolute_jump: false,
        });
        let opcodes = Opcodes::new(minor_version, opcodes);
        let code: Vec<_> = instructions.into_iter().flat_map(<[u8; 2]>::from).collect();
        let layout = Layout { locals: 2, first_free: 4 };

        let summary = read(&code, layout, &opcodes, |_, argument, _| 2 - (argument % 8) as isize);

        let sieve = Sieve::new(&summary, &ByIndex);
        let kept: Vec<_> = summary.effects.iter().filter(|it| sieve.keeps(**it)).collect();
        prop_assert!(kept.is_sorted_by_key(|effect| effect.offset));
        prop_assert!(kept.iter().all(|effect| effect.offset < code.len()));
    }
}
