//! Works out a scheme from a request and its secret.
