//! [`Vector`] for the registers of `pulp`, which names each operation once for `f32` and once for `f64`.

use std::ops::{Add, Div, Mul, Sub};

use cnn_arch::Real;
use pulp::Simd;

use super::lanes::{Lanes, Vector};

/// Defines each `method(arguments)` as the `instruction` of `pulp` on `self` and those arguments.
macro_rules! instructions {
    ($($method:ident($($argument:ident),*) = $instruction:ident;)*) => {$(
        #[inline(always)]
        fn $method(self $(, $argument: Self)*) -> Self {
            Self { simd: self.simd, register: self.simd.$instruction(self.register $(, $argument.register)*) }
        }
    )*};
}

/// Defines a vector of `float`. The other arguments are the names that `pulp` has for that type.
macro_rules! vector {
    (
        $name:ident of $float:ty,
        register: $register:ident,
        splat: $splat:ident,
        less_than: $less_than:ident,
        select: $select:ident,
        operators: { $($operator:ident::$operator_method:ident = $operator_instruction:ident;)* },
        methods: { $($methods:tt)* },
    ) => {
        #[derive(Clone, Copy)]
        pub(crate) struct $name<S: Simd> {
            /// The proof that the instructions exist. It takes no space.
            simd: S,
            register: S::$register,
        }

        impl<S: Simd> $name<S> {
            pub fn zero(simd: S) -> Self {
                Self { simd, register: simd.$splat(0.0) }
            }
        }

        $(impl<S: Simd> $operator for $name<S> {
            type Output = Self;
            instructions!($operator_method(other) = $operator_instruction;);
        })*

        impl<S: Simd> Lanes for $name<S> {
            const IS_SINGLE: bool = size_of::<$float>() == size_of::<f32>();

            instructions!($($methods)*);

            #[inline(always)]
            fn constant(self, value: f64) -> Self {
                self.splat(Real::from_f64(value))
            }

            #[inline(always)]
            fn if_below(self, limit: Self, below: Self, otherwise: Self) -> Self {
                let is_below = self.simd.$less_than(self.register, limit.register);
                Self { simd: self.simd, register: self.simd.$select(is_below, below.register, otherwise.register) }
            }

            #[inline(always)]
            fn low_bits_as_exponent(mut self) -> Self {
                for lane in self.lanes_mut() {
                    *lane = <$float>::from_bits(lane.to_bits() << (<$float>::MANTISSA_DIGITS - 1));
                }
                self
            }

            #[inline(always)]
            fn all_below(self, limit: f64) -> bool {
                let mut all = true;
                for &lane in self.lanes() {
                    all &= lane < Real::from_f64(limit);
                }
                all
            }

            #[inline(always)]
            fn vectorise<R>(self, work: impl FnOnce() -> R) -> R {
                self.simd.vectorize(work)
            }
        }

        impl<S: Simd> Vector for $name<S> {
            type Element = $float;
            const WIDTH: usize = size_of::<S::$register>() / size_of::<$float>();

            #[inline(always)]
            fn splat(self, value: $float) -> Self {
                Self { simd: self.simd, register: self.simd.$splat(value) }
            }

            #[inline(always)]
            fn lanes(&self) -> &[$float] {
                bytemuck::cast_slice(std::slice::from_ref(&self.register))
            }

            #[inline(always)]
            fn lanes_mut(&mut self) -> &mut [$float] {
                bytemuck::cast_slice_mut(std::slice::from_mut(&mut self.register))
            }
        }
    };
}

vector! {
    Single of f32,
    register: f32s,
    splat: splat_f32s,
    less_than: less_than_f32s,
    select: select_f32s,
    operators: {
        Add::add = add_f32s;
        Sub::sub = sub_f32s;
        Mul::mul = mul_f32s;
        Div::div = div_f32s;
    },
    methods: {
        mul_add(b, c) = mul_add_e_f32s;
        neg_mul_add(b, c) = negate_mul_add_e_f32s;
        sqrt() = sqrt_f32s;
        abs() = abs_f32s;
        negated() = neg_f32s;
        min(other) = min_f32s;
        max(other) = max_f32s;
    },
}

vector! {
    Double of f64,
    register: f64s,
    splat: splat_f64s,
    less_than: less_than_f64s,
    select: select_f64s,
    operators: {
        Add::add = add_f64s;
        Sub::sub = sub_f64s;
        Mul::mul = mul_f64s;
        Div::div = div_f64s;
    },
    methods: {
        mul_add(b, c) = mul_add_e_f64s;
        neg_mul_add(b, c) = negate_mul_add_e_f64s;
        sqrt() = sqrt_f64s;
        abs() = abs_f64s;
        negated() = neg_f64s;
        min(other) = min_f64s;
        max(other) = max_f64s;
    },
}
