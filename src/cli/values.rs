//! Reads the values of flags.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::bill::money::CpuHour;
use crate::model::benchmark::Pin;
use crate::sys::affinity;

/// `5%` or `5`, in per cent.
pub fn percent(text: &str) -> Result<f64, String> {
    let number = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
    number
        .filter(|number| number.is_finite() && *number >= 0.0)
        .ok_or_else(|| "write a percentage, such as 2%".to_owned())
}

pub fn positive_percent(text: &str) -> Result<f64, String> {
    percent(text)
        .ok()
        .filter(|number| *number > 0.0)
        .ok_or_else(|| "write a percentage above zero, such as 1%".to_owned())
}

pub fn duration(text: &str) -> Result<Duration, String> {
    const A_YEAR: Duration = Duration::from_secs(365 * 86_400);
    let duration = humantime::parse_duration(text).ok().filter(|duration| !duration.is_zero() && *duration <= A_YEAR);
    duration.ok_or_else(|| "write a length of time with its unit, such as 1500ms, 60s or 2h".to_owned())
}

/// As a full path, since a guest or a later boot opens it again.
pub fn input_file(text: &str) -> Result<PathBuf, String> {
    let again = "name a regular file, which every run can read from its start";
    // This comes first, since a pipe such as the shell's `<(...)` has no full path, and would seem to be missing.
    let metadata = std::fs::metadata(text).map_err(|error| format!("{error}; {again}"))?;
    if !metadata.is_file() {
        return Err(format!("that is a pipe, a device or a folder; {again}"));
    }
    std::fs::File::open(text).and_then(|_| Path::new(text).canonicalize()).map_err(|error| error.to_string())
}

pub fn pin(text: &str) -> Result<Pin, String> {
    if text == "none" {
        return Ok(Pin::Anywhere);
    }
    affinity::parse_list(text)
        .map(Pin::Cpus)
        .ok_or_else(|| "write `none`, or CPU numbers such as 3 or 0,2-3".to_owned())
}

/// A number, with any sign or code of a currency before or after it.
pub fn cpu_hour(text: &str) -> Result<CpuHour, String> {
    let is_of_currency =
        |letter: char| letter.is_alphabetic() || letter.is_whitespace() || "$€£¥₹₩₪₺₽".contains(letter);
    let number = text.trim_matches(is_of_currency);
    let Some(price) = number.parse::<f64>().ok().filter(|price| *price > 0.0 && *price < 1e9) else {
        let advice = "write the price of one CPU for one hour as a number alone, with a decimal point, such as 0.04 or \
                      '$0.04'; a shell needs quotes round a $";
        return Err(advice.to_owned());
    };
    let currency = text.replacen(number, "", 1).trim().to_owned();
    // Unquoted, `$0.04` reaches us as `bash.04`, and `$1.50` as `.50`.
    let is_word = currency.chars().filter(|letter| letter.is_alphabetic()).count() > 3;
    if is_word || number.starts_with('.') {
        return Err("write a number such as 0.04, with at most a currency's sign or code; a shell needs quotes round \
                    a $, as in '$0.04'"
            .to_owned());
    }
    Ok(CpuHour { price, currency })
}

/// An address and a port. A port alone is on loopback, and `:PORT` is on every address, as other exporters have it.
pub fn listen_address(text: &str) -> Result<SocketAddr, String> {
    let whole = match text.rsplit_once(':') {
        None => format!("127.0.0.1:{text}"),
        Some(("localhost", port)) => format!("127.0.0.1:{port}"),
        Some(("", port)) => format!("0.0.0.0:{port}"),
        Some(_) => text.to_owned(),
    };
    whole.parse().map_err(|_| "write an address and a port, such as 127.0.0.1:9733, [::]:9733 or :9733".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_price_keeps_its_currency_and_one_that_a_shell_mangled_is_refused() {
        for (text, currency) in [("0.04", ""), ("$0.04", "$"), ("0.04 EUR", "EUR"), ("0.04€", "€")] {
            assert_eq!(cpu_hour(text), Ok(CpuHour { price: 0.04, currency: currency.to_owned() }));
        }
        for bad in ["0,04", "0", "-1", "inf", "", "bash.04", "/bin/sh.04", ".50", "4 cents", "0.04/h"] {
            assert!(cpu_hour(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn only_an_address_that_says_so_reaches_beyond_loopback() {
        for text in ["9733", "localhost:9733", "127.0.0.1:9733", "[::1]:9733"] {
            assert!(listen_address(text).unwrap().ip().is_loopback(), "{text}");
        }
        assert!(listen_address(":9733").unwrap().ip().is_unspecified());
        assert!(["0.0.0.0", "example.org:80", ":99999", ""].iter().all(|bad| listen_address(bad).is_err()));
    }

    #[test]
    fn good_values_are_read_and_bad_ones_refused() {
        assert_eq!(
            (percent("2.5%"), percent("0"), duration("1.5s")),
            (Ok(2.5), Ok(0.0), Ok(Duration::from_millis(1500)))
        );
        assert!(["-1%", "NaN", "inf", ""].iter().all(|bad| percent(bad).is_err()));
        assert!(
            positive_percent("0%").is_err() && duration("60").is_err() && duration("0s").is_err() && pin("x").is_err()
        );
    }
}
