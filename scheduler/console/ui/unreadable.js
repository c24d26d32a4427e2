/** What was typed cannot be turned into a value. */
export class Unreadable extends Error {}
