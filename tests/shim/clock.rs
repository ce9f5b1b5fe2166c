//! A library that a test server preloads, to step or stop its wall clock.
//!
//! Its order is one `i64` in the file that `SNOWFLAKE_CLOCK` names, which `harness::Server` writes.
//! The lowest bit is set if the clock is stopped. The others hold milliseconds: the Unix time at
//! which it stands, or else its distance from the true time.
//!
//! PostgreSQL reads the clock in its handler of `SIGALRM`. So after the first call, which the
//! postmaster makes as it starts, nothing here locks or allocates. libfaketime does both, and can
//! deadlock there.

use std::ffi::{c_char, c_int, c_void};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::ptr::null_mut;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, Ordering};

const CLOCK_REALTIME: c_int = 0;
const CLOCK_REALTIME_COARSE: c_int = 5;
const PROT_READ: c_int = 1;
const MAP_SHARED: c_int = 1;
const RTLD_NEXT: *mut c_void = -1_isize as *mut c_void;

/// A `timespec` or a `timeval`: seconds, and nanoseconds or microseconds.
type Time = [i64; 2];
type ClockGettime = unsafe extern "C" fn(c_int, *mut Time) -> c_int;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> Option<ClockGettime>;
    fn mmap(
        address: *mut c_void,
        length: usize,
        protection: c_int,
        flags: c_int,
        descriptor: c_int,
        offset: i64,
    ) -> *mut c_void;
}

static TRUE_CLOCK: LazyLock<ClockGettime> =
    // SAFETY: the function has this signature.
    LazyLock::new(|| unsafe {
        dlsym(RTLD_NEXT, c"clock_gettime".as_ptr()).expect("libc has it")
    });

static ORDER: LazyLock<&AtomicI64> = LazyLock::new(|| {
    let file = File::open(std::env::var_os("SNOWFLAKE_CLOCK").unwrap()).unwrap();
    // SAFETY: the file holds an i64, the mapping is never undone, and it is only loaded from.
    unsafe {
        let mapped = mmap(null_mut(), size_of::<i64>(), PROT_READ, MAP_SHARED, file.as_raw_fd(), 0);
        assert_ne!(mapped as isize, -1, "the clock's file can't be mapped");
        &*mapped.cast()
    }
});

fn wall_time(clock: c_int) -> Time {
    let order = ORDER.load(Ordering::Relaxed);
    let mut base = [0, 0];
    if order & 1 == 0 {
        // SAFETY: `base` has the shape of a timespec.
        unsafe { TRUE_CLOCK(clock, &mut base) };
    }
    let millis = order >> 1;
    let nanos = base[1] + millis.rem_euclid(1000) * 1_000_000;
    [base[0] + millis.div_euclid(1000) + nanos / 1_000_000_000, nanos % 1_000_000_000]
}

#[unsafe(no_mangle)]
extern "C" fn clock_gettime(clock: c_int, result: &mut Time) -> c_int {
    if clock != CLOCK_REALTIME && clock != CLOCK_REALTIME_COARSE {
        // SAFETY: these are the caller's own arguments.
        return unsafe { TRUE_CLOCK(clock, result) };
    }
    *result = wall_time(clock);
    0
}

#[unsafe(no_mangle)]
extern "C" fn gettimeofday(result: &mut Time, _zone: *mut c_void) -> c_int {
    let [seconds, nanos] = wall_time(CLOCK_REALTIME);
    *result = [seconds, nanos / 1000];
    0
}

#[unsafe(no_mangle)]
extern "C" fn time(result: Option<&mut i64>) -> i64 {
    let [seconds, _] = wall_time(CLOCK_REALTIME);
    if let Some(result) = result {
        *result = seconds;
    }
    seconds
}
