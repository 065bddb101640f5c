// Numbers and times, as people read them.

export const number = (n) => n.toLocaleString('en');
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

// percent rounds down, so that 100% means all.
export const percent = (share) => `${Math.floor(share * 1000) / 10}%`;

export function bytes(n) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'];
  const power = Math.min(Math.floor(Math.log2(n || 1) / 10), units.length - 1);
  const scaled = n / 1024 ** power;
  return `${scaled.toFixed(power > 0 && scaled < 10 ? 1 : 0)} ${units[power]}`;
}

export function span(ms) {
  const s = Math.max(0, Math.floor(ms / 1000));
  if (s < 60) return `${s} s`;
  if (s < 3600) return `${Math.floor(s / 60)} min ${s % 60} s`;
  if (s < 86400) return `${Math.floor(s / 3600)} h ${Math.floor(s / 60) % 60} min`;
  return `${Math.floor(s / 86400)} d ${Math.floor(s / 3600) % 24} h`;
}

export function delay(ns) {
  const [value, unit] = ns < 1e9 ? [ns / 1e6, 'ms'] : [ns / 1e9, 's'];
  return `${Number(value.toPrecision(value < 100 ? 2 : 3))} ${unit}`;
}

const dateAndTime = new Intl.DateTimeFormat('sv', {dateStyle: 'short', timeStyle: 'medium'}); // 2030-12-31 23:59:59

// clock gives the local time, with the date unless that is today's.
export function clock(time) {
  const [day, hour] = dateAndTime.format(new Date(time)).split(' ');
  return dateAndTime.format().startsWith(day) ? hour : `${day} ${hour}`;
}
