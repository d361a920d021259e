// Who has the environment. Only `person` records labels, and only `person` and `learner` take steps.

export const GRACE_MS = 600;

// state -> event -> next state. An event that a state does not list leaves it as it is.
//
//   grab, letGo   a control is taken, or the last one is released
//   timeout       GRACE_MS have passed since letting go
//   handBack      Enter, where there is a learner
//   toggle        the pause key
//   ask, offer    the frame on screen needs a person (there is no learner, or it has called), or does not
//   stop          Esc, or the connection was lost
//   blur, focus   the person has left the window, or is back
// prettier-ignore
const TRANSITIONS = {
  paused:   { grab: "person", handBack: "learner", toggle: "learner", ask: "asked",                blur: "away" },
  asked:    { grab: "person", handBack: "learner",                    offer: "paused",             blur: "away" },
  learner:  { grab: "person",                      toggle: "paused",  ask: "asked", stop: "paused", blur: "away" },
  person:   { letGo: "grace", handBack: "learner", toggle: "paused",                stop: "paused", blur: "away" },
  grace:    { grab: "person", handBack: "learner", toggle: "paused",  ask: "asked", stop: "paused", blur: "away",
              timeout: "learner" },
  away:     { focus: "paused" },
};

export const after = (state, event) => TRANSITIONS[state][event] ?? state;

export const needsPerson = (frame) => frame.proposal == null || frame.called;
