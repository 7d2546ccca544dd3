#pragma once

#include "support/files.hpp"

namespace seawall::test {

// Writes NAME.pem and NAME.key, and returns the certificate's file. `kind` is "ec" or "rsa".
inline std::filesystem::path make_certificate(const ScratchDirectory& directory, const std::string& name,
                                              const std::string& host, const std::string& kind = "ec") {
  const std::string stem = directory.path() / name;
  const std::string command = "openssl req -x509 -nodes -newkey " +
                              (kind == "ec" ? "ec -pkeyopt ec_paramgen_curve:P-256" : kind + ":2048") +
                              " -subj /CN=" + name + " -addext 'subjectAltName=DNS:" + host + "' -keyout '" +
                              stem + ".key' -out '" + stem + ".pem' 2>/dev/null";
  if (std::system(command.c_str()) != 0) throw Error{"failed: " + command};
  return stem + ".pem";
}

}  // namespace seawall::test
