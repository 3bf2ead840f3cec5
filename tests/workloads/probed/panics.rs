// Every fourth call of may_fail() panics. Then it waits, outside any call, for its input to end.
#[no_mangle]
#[inline(never)]
pub fn may_fail(n: u64) -> u64 {
    let text = n.to_string();
    assert!(n % 4 != 3, "{}", text);
    text.len() as u64
}

fn main() {
    std::panic::set_hook(Box::new(|_| {}));
    let results = (0..100).map(|n| std::panic::catch_unwind(|| may_fail(n)));
    println!("{}", results.map(|r| r.unwrap_or(1000000)).sum::<u64>());
    std::io::stdin().read_line(&mut String::new()).unwrap();
}
