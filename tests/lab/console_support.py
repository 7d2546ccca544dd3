"""Works the console as an operator does."""

from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from lab import wait_until
from lab.daemon import HTTP_PORT

URL = f"http://127.0.0.1:{HTTP_PORT}/"


class Console:
    def __init__(self, browser):
        self.browser = browser

    def script(self, code, *arguments):
        return self.browser.execute_script(code, *arguments)

    def text(self, selector="body"):
        return self.script("return document.querySelector(arguments[0])?.innerText ?? ''", selector)

    def wait_for(self, *texts, selector="body"):
        wait_until(lambda: all(text in self.text(selector) for text in texts), f"{selector} to say {texts}",
                   timeout=30)

    def find(self, path):
        return wait_until(lambda: self.browser.find_elements(By.XPATH, path), path, timeout=30)[0]

    def sign_in(self, secret, url=URL):
        self.browser.get(url)
        self.script("signOut()")
        self.find("//*[@id='token']").send_keys(secret + "\n")

    def open(self, place, heading):
        self.script("location.hash = arguments[0]", place)
        self.wait_for(heading, selector="main h1")

    def press(self, label):
        """By keyboard, which does not miss when a row moves."""
        path = f"//main//*[self::button or self::a][.='{label}' or @aria-label='{label}']"

        def pressed():
            try:
                self.find(path).send_keys("\n")
                return True
            except StaleElementReferenceException:
                return False
        wait_until(pressed, f"a press of {label}")

    def submit(self, label, **values):
        for name, value in values.items():
            field = self.find(f"//form[@data-key='{label}']//*[@name='{name}']")
            if field.tag_name == "select":
                Select(field).select_by_value(value)
            else:
                field.clear()
                field.send_keys(value)
        self.press(label)

    def confirm(self, *effects, note="", result):
        """The question must name the effects."""
        self.wait_for(*effects, selector="dialog[open]")
        self.browser.switch_to.active_element.send_keys(note + "\n")
        self.wait_for(result, selector="#result")
