//! Lets clap parse and list the enums that implement `Choice`.

use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::export::Reporter;
use crate::text::Choice;
use crate::view::tui::View;
use crate::{ci, container, init};

macro_rules! implement_value_enum {
    ($($choice:ty),*) => {$(
        impl ValueEnum for $choice {
            fn value_variants<'a>() -> &'a [Self] {
                Self::ALL
            }

            fn to_possible_value(&self) -> Option<PossibleValue> {
                Some(PossibleValue::new(Choice::name(*self)))
            }
        }
    )*};
}

implement_value_enum!(Reporter, ci::Step, container::Kind, init::pipeline::System);

impl ValueEnum for View {
    fn value_variants<'a>() -> &'a [Self] {
        Self::ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let alias = matches!(self, Self::Tests).then_some("results");
        Some(PossibleValue::new(self.name()).aliases(alias))
    }
}
